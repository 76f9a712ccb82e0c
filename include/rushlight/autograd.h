// Computing gradients, and switching their recording on and off.
//
//   Tensor w = randn({3}, {.requires_grad = true});
//   (w * w).sum().backward();
//   {
//     no_grad guard;
//     w -= 0.1 * w.grad();
//   }
#pragma once

#include <rushlight/tensor.h>

#include <string_view>
#include <utility>

#pragma GCC visibility push(default)
namespace rushlight {

/// Whether ops on this thread record history.
bool is_grad_enabled();

/// Sets this thread's grad mode until the end of the scope: `set_grad_enabled guard(false);`.
class [[nodiscard]] set_grad_enabled {
 public:
  explicit set_grad_enabled(bool enabled) : previous_(exchange(enabled)) {}
  set_grad_enabled(const set_grad_enabled&) = delete;
  set_grad_enabled& operator=(const set_grad_enabled&) = delete;
  ~set_grad_enabled() { exchange(previous_); }

  /// Sets the mode for good, and returns the old one.
  static bool exchange(bool enabled);

 private:
  bool previous_;
};

/// Until the end of the scope, ops on this thread record nothing: `no_grad guard;`.
struct [[nodiscard]] no_grad : set_grad_enabled {
  no_grad() : set_grad_enabled(false) {}
};

/// Turns recording back on inside a `no_grad`.
struct [[nodiscard]] enable_grad : set_grad_enabled {
  enable_grad() : set_grad_enabled(true) {}
};

bool is_inference_mode_enabled();

/// Like `no_grad`, except that `enable_grad` has no effect inside it.
class [[nodiscard]] inference_mode {
 public:
  explicit inference_mode(bool enabled = true) : grad_(!enabled), previous_(exchange(enabled)) {}
  inference_mode(const inference_mode&) = delete;
  inference_mode& operator=(const inference_mode&) = delete;
  ~inference_mode() { exchange(previous_); }

  /// Sets the mode for good, and returns the old one.
  static bool exchange(bool enabled);

 private:
  set_grad_enabled grad_;
  bool previous_;
};

/// Drops the history of a tensor that is not a view, which leaves a leaf that needs no gradient.
Tensor detach_(const Tensor& input);

class Node;
void retain(Node* node) noexcept;
void release(Node* node) noexcept;

/// The step of the graph that made a tensor. It is empty for a leaf.
class GradFn {
 public:
  explicit GradFn(Ref<Node> node) : node_(std::move(node)) {}

  explicit operator bool() const { return static_cast<bool>(node_); }
  /// PyTorch's name for the step, such as "AddBackward0".
  [[nodiscard]] std::string_view name() const;
  /// For each input of the step: the step that made it, and which of that step's outputs it is.
  [[nodiscard]] std::vector<std::pair<GradFn, int64_t>> next_functions() const;
  [[nodiscard]] Node* node() const { return node_.get(); }

 private:
  Ref<Node> node_;
};

namespace autograd {

struct Options {
  /// Keeps the saved tensors for another pass. By default, only when `create_graph` is set.
  std::optional<bool> retain_graph{};
  /// Records the backward pass itself, for higher derivatives.
  bool create_graph = false;
  /// Lets `grad` return an undefined tensor for an input that the outputs do not depend on.
  bool allow_unused = false;
};

/// In anomaly mode, which is for all threads, each node remembers the line that made it. With
/// `check_nan`, a backward pass throws at the first node that returns a NaN.
void set_detect_anomaly(bool enabled, bool check_nan = true);
bool is_anomaly_enabled();
bool is_anomaly_check_nan_enabled();

// In both, a missing or undefined entry of `gradients` means 1, which needs a one-element output.

/// Adds gradients into the `grad()` of `inputs`, or of every leaf if there are none.
void backward(TensorList outputs, TensorList gradients = {}, const Options& options = {},
              TensorList inputs = {});
/// Returns the gradients with respect to `inputs`, and leaves every `grad()` alone.
std::vector<Tensor> grad(TensorList outputs, TensorList inputs, TensorList gradients = {},
                         const Options& options = {});

}  // namespace autograd
}  // namespace rushlight
#pragma GCC visibility pop
