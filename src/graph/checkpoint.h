// Trading time for memory: computing saved tensors again instead of keeping them.
//
// Note [Checkpoints]
// Inside a checkpoint, ops record the usual graph, but each tensor that a node would save is only
// numbered. The first time that backward asks for one, the same code runs again, the n-th tensor
// that it saves becomes number n, and its own graph is dropped. So hooks, `autograd::grad` and
// higher derivatives all see an ordinary graph.
#pragma once

#include <functional>
#include <string>

namespace rushlight {

/// How to run checkpointed code a second time.
struct Repeat {
  /// Repeats the ops of the first run.
  std::function<void()> run;
  /// If given, throws something that ends `run` quietly. It is called once all is saved again.
  std::function<void()> stop;
  /// Throws the host's error, for a second run that saved other tensors than the first.
  std::function<void(const std::string& message)> refuse;
  bool compares_shapes = true;
};

/// Until the matching `leave_checkpoint`, this thread's nodes keep none of the tensors that they
/// save.
void enter_checkpoint(Repeat repeat);
void leave_checkpoint();

}  // namespace rushlight
