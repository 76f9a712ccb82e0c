#include "graph/checkpoint.h"

#include "core/fail.h"
#include "core/tensors.h"

namespace rushlight {

class Checkpoint {
 public:
  Repeat repeat;
  bool has_ended = false;                             // its first run
  std::vector<std::weak_ptr<DroppedTensor>> dropped;  // in the order in which they were saved
};

struct CheckpointRun {
  CheckpointRun(std::shared_ptr<Checkpoint> of, bool is_repeat)
      : checkpoint(std::move(of)),
        is_repeat(is_repeat),
        outer(std::exchange(current_checkpoint_run, this)) {}
  CheckpointRun(const CheckpointRun&) = delete;
  CheckpointRun& operator=(const CheckpointRun&) = delete;
  ~CheckpointRun() { current_checkpoint_run = outer; }

  std::shared_ptr<Checkpoint> checkpoint;
  bool is_repeat;
  CheckpointRun* outer;
  std::vector<SavedTensor> saved;  // by a repeat
};

constinit thread_local CheckpointRun* current_checkpoint_run = nullptr;

namespace {

constexpr const char* kRemedy = ". The function must run the same ops each time";

std::vector<SavedTensor> saved_by_repeat(const std::shared_ptr<Checkpoint>& checkpoint) {
  CheckpointRun repeat(checkpoint, true);
  checkpoint->repeat.run();
  return std::move(repeat.saved);
}

void check_same_kind(const Repeat& repeat, const OutputInfo& first, const Tensor& again) {
  if (again.shape() == IntList(first.sizes) && again.dtype() == first.dtype &&
      again.device() == first.device)
    return;
  repeat.refuse(join({"checkpoint: Recomputed values have different metadata: ", again.dtype(),
                      again.shape(), " on ", again.device(), " in place of ", first.dtype,
                      IntList(first.sizes), " on ", first.device, kRemedy}));
}

}  // namespace

void enter_checkpoint(Repeat repeat) {
  auto checkpoint = std::make_shared<Checkpoint>();
  checkpoint->repeat = std::move(repeat);
  current_checkpoint_run = new CheckpointRun(std::move(checkpoint), false);
}

void leave_checkpoint() {
  if (current_checkpoint_run == nullptr || current_checkpoint_run->is_repeat)
    fail("leave_checkpoint: no checkpoint has been entered");
  current_checkpoint_run->checkpoint->has_ended = true;
  delete current_checkpoint_run;
}

std::shared_ptr<DroppedTensor> offer_to_checkpoint(const SavedTensor& saved) {
  CheckpointRun& run = *current_checkpoint_run;
  if (run.is_repeat) {
    run.saved.push_back({saved.value, {}, saved.version});
    const Checkpoint& first = *run.checkpoint;
    if (first.repeat.stop && run.saved.size() == first.dropped.size()) first.repeat.stop();
    return nullptr;
  }
  const Tensor& value = saved.value;
  auto dropped = std::make_shared<DroppedTensor>(
      DroppedTensor{run.checkpoint, {value.geometry().sizes, value.dtype(), value.device()}});
  run.checkpoint->dropped.push_back(dropped);
  return dropped;
}

const SavedTensor& DroppedTensor::recover() {
  if (recovered.value.defined()) return recovered;
  const std::vector<SavedTensor> again = saved_by_repeat(checkpoint);
  const auto& all = checkpoint->dropped;
  // There are more if the first run is still going, and has called backward itself.
  if (checkpoint->has_ended ? again.size() != all.size() : again.size() < all.size()) {
    checkpoint->repeat.refuse(join(
        {"checkpoint: A different number of tensors was saved when recomputing: ", again.size(),
         " in place of ", all.size(), kRemedy}));
  }
  for (size_t i = 0; i < all.size() && checkpoint->repeat.compares_shapes; ++i) {
    if (const auto dropped = all[i].lock())
      check_same_kind(checkpoint->repeat, dropped->expected, again[i].value);
  }
  for (size_t i = 0; i < all.size(); ++i) {
    const auto dropped = all[i].lock();
    if (dropped && !dropped->recovered.value.defined()) dropped->recovered = again[i];
  }
  return recovered;
}

}  // namespace rushlight
