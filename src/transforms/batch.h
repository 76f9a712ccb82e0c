// What the parts of the batching layer share; see Note [Lanes].
#pragma once

#include <memory>

#include "core/fused.h"
#include "core/lanes.h"
#include "core/random_stream.h"
#include "core/routines.h"
#include "core/tensors.h"

namespace rushlight::batch {

/// Whether a call sets every element of its outputs, and reads none of them.
enum class Writes : uint8_t { All, Some };

/// One call of a primitive, on all lanes. It widens the outputs to the levels of all operands, and
/// shows each operand to the backend below with a leading dimension for each of those levels.
class Call {
 public:
  /// Undefined operands are passed over.
  Call(TensorList outputs, TensorList inputs, Writes writes = Writes::All, Levels levels = {});

  /// How many dimensions lead.
  [[nodiscard]] int64_t depth() const { return static_cast<int64_t>(levels_.size()); }
  [[nodiscard]] const Levels& levels() const { return levels_; }
  [[nodiscard]] int64_t lanes() const;

  [[nodiscard]] Tensor operator()(const Tensor& operand) const {
    return operand.defined() ? with_lanes_first(operand, levels_, operand.dim()) : operand;
  }
  /// For an operand that broadcasts to `rank` dimensions.
  [[nodiscard]] Tensor aligned(const Tensor& operand, int64_t rank) const {
    return with_lanes_first(operand, levels_, rank);
  }
  /// A contiguous input, with the lanes and its first dimension as one.
  [[nodiscard]] Tensor stacked(const Tensor& input) const;

  /// Calls `write` with a contiguous output, or with a stand-in that is then copied to it.
  template <class Write>
  void fill(const Tensor& out, const Write& write) const {
    const Tensor all = (*this)(out);
    if (all.is_contiguous()) return write(all);
    const Tensor dense = allocate("vmap", backend_of(all), all.shape(), all.dtype());
    write(dense);
    backend_of(all).copy(all, dense);
  }
  /// The same, in the shape that `stacked` gives.
  template <class Write>
  void fill_stacked(const Tensor& out, const Write& write) const {
    fill(out, [&](const Tensor& all) { write(merge_leading(all)); });
  }

  /// The tensor whose lanes are those of a new, contiguous result.
  [[nodiscard]] Tensor fold(Tensor result) const;

 private:
  [[nodiscard]] Tensor merge_leading(const Tensor& contiguous) const;

  BelowLayer below_;
  Levels levels_;
};

/// Backend::matmul, for all lanes.
void multiply(Backend& below, const Tensor& out, const Tensor& left, const Tensor& right);

/// Draws from `stream` as each level's randomness says.
std::unique_ptr<RandomStream> make_stream(RandomStream& stream);
/// Each of these finds the backend below from its operands.
const Routines& routines();
/// The families that serve all lanes at once. They last as long as the process.
FusedKernels make_fused(Backend& below);

}  // namespace rushlight::batch
