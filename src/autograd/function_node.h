// The node that puts a user's Function in the graph.
#pragma once

#include <rushlight/function.h>

#include "graph/node.h"

namespace rushlight::autograd {

class FunctionNode final : public Node {
 public:
  FunctionNode(std::unique_ptr<Function> function, Edges&& edges);

  /// Runs the function, and makes this node the history of its outputs if it has any edge.
  std::vector<Tensor> forward(TensorList inputs);
  void backward(Backward& pass) override;
  bool push(TensorList tangents, std::span<Tensor> results) override;
  void release_saved(SourceLine by) override;

  [[nodiscard]] Function& function() const { return *function_; }

 private:
  void check_dirty(TensorList dirty, TensorList inputs, TensorList results) const;
  Tensor record_output(const Tensor& result, TensorList inputs);
  void save_all(TensorList tensors, TensorList results, TensorList recorded);

  std::unique_ptr<Function> function_;
  SmallVector<bool, 8> is_tensor_output_;
  SmallVector<bool, 8> is_differentiable_output_;
  bool has_dirty_inputs_ = false;
};

}  // namespace rushlight::autograd
