// Working through a large tensor a block at a time.
//
// Note [Blocks]
// Each step of a composed op makes a temporary as large as its operands, or far larger if they
// broadcast. Run on one block at a time, the same steps need little memory, and stay in the cache:
//
//   Blocks(x, DimSet::only(1)).map([](const Tensor& rows) { return cumsum(exp(rows), 1); }, x)
//
// A small tensor is a single block, and costs only that test. The cuts depend on sizes alone.
#pragma once

#include <functional>

#include "ops/support/common.h"

namespace rushlight {

struct Block {
  /// The part of `tensor` that lies in this block, with its history. Dimensions line up from the
  /// first, and those of size 1 are left as they are.
  [[nodiscard]] Tensor of(const Tensor& tensor) const;
  [[nodiscard]] int64_t start(int64_t dim) const { return cut.has(dim) ? starts[dim] : 0; }

  Dims starts;
  Dims sizes;
  DimSet cut;
};

class Blocks {
 public:
  /// Cuts the shape of `model`, but not its dimensions `whole`.
  explicit Blocks(const Tensor& model, DimSet whole = {})
      : Blocks(model.shape(), whole, model.device(), model.numel()) {}
  /// For work of the extent `shape`, on tensors that hold about `held` elements.
  Blocks(IntList shape, DimSet whole, Device device, int64_t held) : whole_(whole) {
    if (shape.numel() > kSmallest) cut(shape, device, held);
  }

  [[nodiscard]] bool is_single() const { return steps_.empty(); }

  /// Calls `visit` on the blocks in row-major order. A single one has no starts or sizes.
  template <class Visit>
  void each(const Visit& visit) const {
    is_single() ? visit(Block{}) : walk(std::cref(visit));
  }

  /// `function(inputs...)`, which may change the sizes only of whole dimensions. It runs on
  /// blocks unless it must be recorded.
  template <class Function, class... Tensors>
  Tensor map(const Function& function, const Tensors&... inputs) const {
    if (is_single() || should_record(inputs...)) return function(inputs...);
    return assemble(std::array{inputs...}, on_list<sizeof...(Tensors)>(std::cref(function)));
  }

  /// The same, but always on blocks. The node saves only the inputs, and backward runs `function`
  /// again, which must therefore own what it captures.
  template <class Function, class... Tensors>
  Tensor map_and_rerun(const char* node, const Function& function, const Tensors&... inputs) const {
    if (is_single()) return function(inputs...);
    return record(node, std::array{inputs...}, on_list<sizeof...(Tensors)>(function));
  }

 private:
  using OnList = std::function<Tensor(TensorList)>;
  static constexpr int64_t kSmallest = int64_t{1} << 17;

  template <size_t kCount, class Function>
  static OnList on_list(Function function) {
    return [function](TensorList list) {
      std::array<Tensor, kCount> inputs;
      std::ranges::copy(list, inputs.begin());
      return std::apply(function, inputs);
    };
  }

  void cut(IntList shape, Device device, int64_t held);
  void walk(const std::function<void(const Block&)>& visit) const;
  [[nodiscard]] Tensor assemble(TensorList inputs, const OnList& function) const;
  [[nodiscard]] Tensor record(const char* name, TensorList inputs, const OnList& function) const;
  void differentiate(Backward& pass, const OnList& function) const;

  DimSet whole_;
  DimSet cut_;
  Dims shape_;
  Dims steps_;
};

}  // namespace rushlight
