// Ops with a derivative of your own.
//
//   struct Cube : autograd::Function {
//     Cube() : Function("CubeBackward") {}
//     std::vector<Tensor> forward(TensorList inputs) override {
//       save_for_backward(inputs);
//       return {inputs[0].pow(3)};
//     }
//     std::vector<Tensor> backward(TensorList grads) override {
//       return {3 * saved_tensors()[0].pow(2) * grads[0]};
//     }
//   };
//   Tensor y = autograd::apply<Cube>({x})[0];
#pragma once

#include <rushlight/autograd.h>

#include <memory>
#include <vector>

#pragma GCC visibility push(default)
namespace rushlight::autograd {

/// One call of an op. Members may keep anything for `backward` but tensors, which must be saved.
class Function {
 public:
  /// `name` is what `grad_fn()` shows, and must last as long as the program.
  explicit Function(const char* name) : name_(name) {}
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;
  virtual ~Function() = default;

  /// Computes the outputs, with gradients off.
  virtual std::vector<Tensor> forward(TensorList inputs) = 0;
  /// Maps one gradient per output to one per input, where an undefined one means zero.
  virtual std::vector<Tensor> backward(TensorList grads) = 0;

  // For `forward` to call. A second call replaces the first.

  void save_for_backward(TensorList tensors) { to_save_.assign(tensors.begin(), tensors.end()); }
  /// Names the inputs that were changed in place. Each must also be an output.
  void mark_dirty(TensorList inputs) { dirty_.assign(inputs.begin(), inputs.end()); }
  void mark_non_differentiable(TensorList outputs) {
    non_differentiable_.assign(outputs.begin(), outputs.end());
  }
  /// Whether the gradient of an unused output is zeros, as by default, or undefined.
  void set_materialize_grads(bool value) { materialize_grads_ = value; }

  /// Throws if one has been changed in place, or a backward pass has freed them.
  [[nodiscard]] std::vector<Tensor> saved_tensors() const;
  [[nodiscard]] bool needs_input_grad(size_t input) const;

 protected:
  [[nodiscard]] Node& node() const { return *node_; }
  /// Called when the saved tensors are freed.
  virtual void release_saved() {}
  /// For forward mode, which only Python can enter: maps one tangent per input to one per output.
  /// `blanks` are zeros in the form of each output.
  virtual std::vector<Tensor> jvp(TensorList tangents, TensorList blanks);

 private:
  friend class FunctionNode;

  const char* name_;
  Node* node_ = nullptr;
  std::vector<Tensor> to_save_;
  std::vector<Tensor> dirty_;
  std::vector<Tensor> non_differentiable_;
  size_t saved_count_ = 0;
  bool materialize_grads_ = true;
};

/// Runs `function`, and records it if an input requires grad.
std::vector<Tensor> apply(std::unique_ptr<Function> function, TensorList inputs);

/// The same, for a new `Op` made from `arguments`.
template <std::derived_from<Function> Op, class... Arguments>
std::vector<Tensor> apply(TensorList inputs, Arguments&&... arguments) {
  return autograd::apply(std::make_unique<Op>(std::forward<Arguments>(arguments)...), inputs);
}

}  // namespace rushlight::autograd
#pragma GCC visibility pop
