// Random numbers inside `vmap`: refused, drawn once for all lanes, or drawn for each.
#include "core/fail.h"
#include "transforms/batch.h"

namespace rushlight::batch {
namespace {

// The levels whose lanes get numbers of their own.
Levels drawing_levels(TensorList parameters) {
  Levels given;
  for (const Tensor& parameter : parameters) gather_levels(parameter, given);
  Levels drawing;
  for (const Ref<Level>& level : open_levels()) {
    if (level->randomness == Randomness::Error) {
      fail(
          "vmap: called random operation while in randomness error mode; pass "
          "randomness='different' or 'same'");
    }
    // How many numbers a sampler takes depends on its parameters.
    if (level->randomness == Randomness::Same && given.has(level)) level->narrow();
    if (level->randomness == Randomness::Different && level->count > 1) drawing.add(level);
  }
  return drawing;
}

// Calls `draw(call, values)` with memory that is dense, as the samplers need.
template <class Draw>
void fill_by(const Tensor& out, TensorList parameters, const Draw& draw) {
  Levels levels = drawing_levels(parameters);
  Backend& layer = batching_backend(out.untyped_storage().backend());
  const Tensor values =
      allocate("vmap", layer, {out.geometry().sizes, out.geometry().strides}, out.dtype());
  {
    const Call call({values}, parameters, Writes::All, std::move(levels));
    draw(call, call(values));
  }
  layer.copy(out, values);
}

class Stream final : public RandomStream {
 public:
  explicit Stream(RandomStream& below) : below_(below) {}

  std::unique_ptr<RandomStream> clone() override { return below_.clone(); }
  void seed(uint64_t seed) override { below_.seed(seed); }
  uint64_t initial_seed() override { return below_.initial_seed(); }
  std::vector<uint8_t> state() override { return below_.state(); }
  void set_state(std::span<const uint8_t> bytes) override { below_.set_state(bytes); }

  void uniform(const Tensor& out, double low, double high) override {
    fill_by(out, {}, [&](const Call&, const Tensor& all) { below_.uniform(all, low, high); });
  }
  void normal(const Tensor& out, double mean, double deviation, bool singly) override {
    fill_by(out, {},
            [&](const Call&, const Tensor& all) { below_.normal(all, mean, deviation, singly); });
  }
  void integers(const Tensor& out, int64_t low, uint64_t count, bool wide) override {
    fill_by(out, {},
            [&](const Call&, const Tensor& all) { below_.integers(all, low, count, wide); });
  }
  void permutation(const Tensor& out) override {
    fill_by(out, {}, [&](const Call& call, const Tensor& all) {
      for (int64_t lane = 0; lane < call.lanes(); ++lane)
        below_.permutation(alias(all, {{out.numel()}, {1}, lane * out.numel()}));
    });
  }
  void sample(Law law, const Tensor& out, const Tensor& first, const Tensor& second) override {
    fill_by(out, {first, second}, [&](const Call& call, const Tensor& all) {
      below_.sample(law, all, contiguous_as(call(first), first.dtype()),
                    contiguous_as(call(second), second.dtype()));
    });
  }

  [[nodiscard]] DType draws_for(DType dtype) const override { return below_.draws_for(dtype); }
  void accumulate(const Tensor& totals, const Tensor& weights) const override {
    const Call call({totals}, {weights});
    call.fill_stacked(totals,
                      [&](const Tensor& all) { below_.accumulate(all, call.stacked(weights)); });
  }

 private:
  RandomStream& below_;
};

}  // namespace

std::unique_ptr<RandomStream> make_stream(RandomStream& stream) {
  return std::make_unique<Stream>(stream);
}

}  // namespace rushlight::batch
