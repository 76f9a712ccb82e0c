#include "graph/checkpoint.h"

#include "core/fail.h"
#include "core/levels.h"
#include "graph/packing.h"

namespace rushlight {
namespace {

class DroppedTensor;

struct Checkpoint {
  // What a `vmap` inside saves is kept, as the second run's would be of another level.
  [[nodiscard]] bool drops_now() const { return open_levels().size() <= levels.size(); }

  Repeat repeat;
  Levels levels = open_levels();                        // ops save other tensors inside `vmap`
  bool has_ended = false;                               // its first run
  std::vector<std::weak_ptr<DroppedTensor>> dropped{};  // in the order in which they were saved
};

class DroppedTensor final : public PackedTensor {
 public:
  DroppedTensor(std::shared_ptr<Checkpoint> checkpoint, const Tensor& value)
      : checkpoint_(std::move(checkpoint)),
        expected_{value.geometry().sizes, value.dtype(), value.device()} {}

  SavedTensor unpack() override;
  void forget() override { recovered_ = {}; }

 private:
  std::shared_ptr<Checkpoint> checkpoint_;
  OutputInfo expected_;
  SavedTensor recovered_;
};

struct FirstRun final : Packer {
  explicit FirstRun(Repeat repeat)
      : checkpoint(std::make_shared<Checkpoint>(Checkpoint{std::move(repeat)})) {}

  std::shared_ptr<PackedTensor> pack(const SavedTensor& saved,
                                     const Tensor& /*original*/) override {
    if (!checkpoint->drops_now()) return nullptr;
    auto dropped = std::make_shared<DroppedTensor>(checkpoint, saved.value);
    checkpoint->dropped.push_back(dropped);
    return dropped;
  }

  std::shared_ptr<Checkpoint> checkpoint;
};

struct SecondRun final : Packer {
  explicit SecondRun(const Checkpoint& of) : first(of) {}

  std::shared_ptr<PackedTensor> pack(const SavedTensor& saved,
                                     const Tensor& /*original*/) override {
    if (!first.drops_now()) return nullptr;
    all_saved.push_back({saved.value, {}, saved.version});
    if (first.repeat.stop && all_saved.size() == first.dropped.size()) first.repeat.stop();
    return nullptr;
  }

  const Checkpoint& first;
  std::vector<SavedTensor> all_saved;
};

constexpr const char* kRemedy = ". The function must run the same ops each time";

std::vector<SavedTensor> saved_by_repeat(const Checkpoint& checkpoint) {
  const LevelScope as_at_first(checkpoint.levels);
  SecondRun run(checkpoint);
  checkpoint.repeat.run();
  return std::move(run.all_saved);
}

void check_same_kind(const Repeat& repeat, const OutputInfo& first, const Tensor& again) {
  if (again.shape() == IntList(first.sizes) && again.dtype() == first.dtype &&
      again.device() == first.device)
    return;
  repeat.refuse(join({"checkpoint: Recomputed values have different metadata: ", again.dtype(),
                      again.shape(), " on ", again.device(), " in place of ", first.dtype,
                      IntList(first.sizes), " on ", first.device, kRemedy}));
}

SavedTensor DroppedTensor::unpack() {
  if (recovered_.value.defined()) return recovered_;
  const std::vector<SavedTensor> again = saved_by_repeat(*checkpoint_);
  const auto& all = checkpoint_->dropped;
  // There are more if the first run is still going, and has called backward itself.
  if (checkpoint_->has_ended ? again.size() != all.size() : again.size() < all.size()) {
    checkpoint_->repeat.refuse(join(
        {"checkpoint: A different number of tensors was saved when recomputing: ", again.size(),
         " in place of ", all.size(), kRemedy}));
  }
  for (size_t i = 0; i < all.size() && checkpoint_->repeat.compares_shapes; ++i) {
    if (const auto dropped = all[i].lock())
      check_same_kind(checkpoint_->repeat, dropped->expected_, again[i].value);
  }
  for (size_t i = 0; i < all.size(); ++i) {
    const auto dropped = all[i].lock();
    if (dropped && !dropped->recovered_.value.defined()) dropped->recovered_ = again[i];
  }
  return recovered_;
}

}  // namespace

// NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): the thread holds it, as its innermost
void enter_checkpoint(Repeat repeat) { new FirstRun(std::move(repeat)); }

void leave_checkpoint() {
  auto* run = dynamic_cast<FirstRun*>(Packer::innermost);
  if (run == nullptr) fail("leave_checkpoint: a checkpoint was not the last thing to be entered");
  run->checkpoint->has_ended = true;
  delete run;
}

}  // namespace rushlight
