// Code that runs when a backward pass reaches a tensor.
#pragma once

#include <rushlight/tensor.h>

#include <functional>
#include <memory>

#pragma GCC visibility push(default)
namespace rushlight {

struct Hook;
struct NodeExtras;

/// Removes a hook. Dropping the handle leaves the hook in place.
class HookHandle {
 public:
  HookHandle(std::weak_ptr<NodeExtras> home, std::weak_ptr<const Hook> hook)
      : home_(std::move(home)), hook_(std::move(hook)) {}
  void remove() const;

 private:
  std::weak_ptr<NodeExtras> home_;
  std::weak_ptr<const Hook> hook_;
};

// A hook lives as long as its tensor's history, so one that captures that tensor must be removed.

/// Calls `hook` with the tensor's gradient. It returns a replacement, or an undefined tensor.
HookHandle register_hook(const Tensor& tensor, std::function<Tensor(const Tensor& grad)> hook);
/// Calls `hook` with a leaf, after a backward pass has added to its `grad()`.
HookHandle register_post_accumulate_grad_hook(const Tensor& leaf,
                                              std::function<void(const Tensor& leaf)> hook);

}  // namespace rushlight
#pragma GCC visibility pop
