// Autocast: on a thread that has it on, some ops get their floating-point arguments converted.
//
// It happens where Python calls an op, so the ops that this op calls see nothing of it.
#pragma once

#include <deque>

#include "signature.h"

namespace rushlight::python {

enum class Precision : uint8_t { Unchanged, Lower, LowerResult, Float, Widest, Refused };

/// How autocast treats one op.
struct AutocastRule {
  Precision cpu = Precision::Unchanged;
  Precision gpu = Precision::Unchanged;

  static AutocastRule of(std::string_view op);
  /// Whether a call on this thread, now, needs an Autocast.
  [[nodiscard]] bool applies() const {
    return (cpu != Precision::Unchanged || gpu != Precision::Unchanged) && is_on();
  }

 private:
  static bool is_on();
};

/// Points arguments at converted copies, which it keeps alive.
class Autocast {
 public:
  Autocast(AutocastRule rule, const OpEntry& entry, Frame& frame);
  Autocast(AutocastRule rule, Operand& left, Operand& right);

  [[nodiscard]] Object finished(Object result) const;

 private:
  [[nodiscard]] Tensor converted(const Tensor& tensor) const;
  void convert(Operand& operand);

  AutocastRule rule_;
  bool has_float_ = false;
  std::deque<Tensor> tensors_;
  std::deque<std::vector<Tensor>> lists_;
};

void register_autocast(OpTable& table);

}  // namespace rushlight::python
