// Trading time for memory: computing saved tensors again instead of keeping them.
//
// Note [Checkpoints]
// Inside a checkpoint, ops record the usual graph, but each tensor that a node would save is only
// numbered. The first time that backward asks for one, the same code runs again, the n-th tensor
// that it saves becomes number n, and its own graph is dropped. So hooks, `autograd::grad` and
// higher derivatives all see an ordinary graph.
#pragma once

#include <functional>
#include <memory>

#include "graph/node.h"

namespace rushlight {

class Checkpoint;

/// A saved tensor that a checkpoint left out. Its node owns it.
struct DroppedTensor {
  /// The value and its version, computed again if they are not here yet.
  const SavedTensor& recover();

  std::shared_ptr<Checkpoint> checkpoint;
  OutputInfo expected;
  SavedTensor recovered{};
};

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

/// The innermost run of checkpointed code on this thread, or null.
struct CheckpointRun;
extern constinit thread_local CheckpointRun* current_checkpoint_run;

/// Tells the current run of a saved tensor. Returns what stands for it, or null if it is kept.
std::shared_ptr<DroppedTensor> offer_to_checkpoint(const SavedTensor& saved);

}  // namespace rushlight
