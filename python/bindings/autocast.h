// Autocast: on a thread that has it on, some ops get their floating-point arguments converted.
//
// Each table entry gives its rule; see ops/casts.h and Note [The call seam].
#pragma once

#include <deque>

#include "signature.h"

namespace rushlight::python {

/// Whether this thread has autocast on, for any kind of device.
bool is_autocast_on();

/// Points arguments at converted copies, which it keeps alive.
class Autocast {
 public:
  Autocast(const OpEntry& entry, Frame& frame);
  /// For an operator, which follows the rule of the op that it is named after.
  Autocast(std::string_view op, Operand& left, Operand& right);

  [[nodiscard]] Object finished(Object result) const;

 private:
  [[nodiscard]] Tensor converted(const Tensor& tensor) const;
  void convert(Operand& operand);

  Casts rule_;
  bool has_float_ = false;
  std::deque<Tensor> tensors_;
  std::deque<std::vector<Tensor>> lists_;
};

void register_autocast(OpTable& table);

}  // namespace rushlight::python
