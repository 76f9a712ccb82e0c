// Keeping what nodes save in some other form, or not at all.
//
// Note [The record seam]
// Every tensor that a node saves passes through `Node::save_copy`, which offers it to the thread's
// innermost Packer. What that returns stands in for the tensor until a backward pass unpacks it.
// Checkpoints and Python's saved-tensor hooks are the two Packers.
#pragma once

#include <memory>

#include "graph/node.h"

namespace rushlight {

class PackedTensor {
 public:
  virtual ~PackedTensor() = default;

  /// The value, and the version at which it is right. The node keeps it for the rest of the pass.
  virtual SavedTensor unpack() = 0;
  /// That pass has ended, and another may follow.
  virtual void forget() {}

  /// An object that this keeps alive, for the host's collector.
  void* host_object = nullptr;
};

/// The innermost of its thread, for as long as it exists.
class Packer {
 public:
  Packer() : outer_(std::exchange(innermost, this)) {}
  Packer(const Packer&) = delete;
  Packer& operator=(const Packer&) = delete;
  virtual ~Packer() { innermost = outer_; }

  /// `original` is the op's operand, of which `saved` holds an alias. Null keeps it as it is.
  virtual std::shared_ptr<PackedTensor> pack(const SavedTensor& saved, const Tensor& original) = 0;

  static constinit thread_local Packer* innermost;

 private:
  Packer* outer_;
};

}  // namespace rushlight
