// Note [Winograd]
// A 3x3 convolution gives a 2x2 tile of outputs from a 4x4 tile of inputs. With both the inputs and
// the filter transformed, that takes 16 multiplications in place of 36, which over all channels are
// 16 matrix products. The transforms only add and halve, so the error is within half as much again
// as the direct sum's; with larger tiles it would be several times that. They do turn infinities
// into NaN, and leave rounding where a weight of zero should hide an input, so such cases go to the
// direct method.
#include <rushlight/runtime.h>

#include <atomic>
#include <bit>

#include "core/tensors.h"
#include "cpu/fused/sheets.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kMatrices = 16;
constexpr int64_t kTaps = 9;
constexpr int64_t kTilesPerBlock = 48;
constexpr int64_t kSlab = kWidestPanel;  // the channels of either side that are taken at once
constexpr int64_t kStagedChannels = 16;

int64_t rounded_up(int64_t count, int64_t granule) { return ceil_div(count, granule) * granule; }

struct Range {
  int64_t begin;
  int64_t end;

  [[nodiscard]] int64_t size() const { return end - begin; }
  [[nodiscard]] int64_t slabs() const { return ceil_div(size(), kSlab); }
  [[nodiscard]] Range slab(int64_t index) const {
    return {begin + (index * kSlab), std::min(begin + ((index + 1) * kSlab), end)};
  }
  [[nodiscard]] Range part(int64_t index, int64_t parts) const {
    return {begin + (size() * index / parts), begin + (size() * (index + 1) / parts)};
  }
};

// The 16 matrices. Rows and matrices lie an odd number of cache lines apart, to share no sets.
class Spectra {
 public:
  Spectra(int64_t rows, int64_t columns)
      : rows_(rows),
        row_stride_(rounded_up(columns, kMostLanes) | kMostLanes),
        matrix_stride_(std::max(rows * row_stride_, packed_size(rows, columns)) | kMostLanes),
        room_(kMatrices * matrix_stride_) {}

  // They are used either with contiguous rows,
  [[nodiscard]] Spectrum at(int64_t row, int64_t column) const {
    return Spectrum{room_.data(), row_stride_, matrix_stride_}.from(row, column);
  }
  [[nodiscard]] Matrix<float> matrix(int64_t index) const {
    return {room_.data() + (index * matrix_stride_), row_stride_, 1};
  }
  // or as panels.
  [[nodiscard]] Spectrum in_panel(int64_t row, int64_t column) const {
    const int64_t width = sheet_loops().panel_width;
    const int64_t within = column & (width - 1);
    return Spectrum{room_.data() + ((column - within) * rows_), width, matrix_stride_}.from(row,
                                                                                            within);
  }
  [[nodiscard]] Panels<float> panels(int64_t index) const { return {matrix(index).data, rows_}; }

 private:
  int64_t rows_;
  int64_t row_stride_;
  int64_t matrix_stride_;
  Scratch<float> room_;
};

// The tiles of the outputs, counted in strips: one row of tiles of one image.
struct Tiling {
  explicit Tiling(const Planes& outputs)
      : across(ceil_div(outputs.width, 2)),
        down(ceil_div(outputs.height, 2)),
        strips{0, outputs.batch * down} {}

  [[nodiscard]] int64_t count() const { return strips.size() * across; }

  int64_t across;
  int64_t down;
  Range strips;
};

// Takes up to `most` strips at a time through a sheet. The tiles of inputs reach two pixels
// further.
class TileMover {
 public:
  TileMover(const Planes& planes, const Tiling& tiling, int64_t most, int64_t halo = 0,
            Pair padding = {0, 0})
      : tiling_(tiling),
        halo_(halo),
        sheet_(planes, {(2 * std::min(most, tiling.down)) + halo, (2 * tiling.across) + halo},
               padding),
        corners_({std::min(most, tiling.down), tiling.across}, {2 * sheet_.pitch(), 2 * lanes_}) {}

  // Calls `use(tiles, first tile, channel)`, where both count from the start of their range.
  template <class Use>
  void read(Range strips, Range channels, const Use& use) const {
    visit(strips, channels, true, use);
  }
  template <class Fill>
  void write(Range strips, Range channels, const Fill& fill) const {
    visit(strips, channels, false, fill);
  }

 private:
  template <class Body>
  void visit(Range strips, Range channels, bool reads, const Body& body) const {
    for (int64_t strip = strips.begin, count = 0; strip < strips.end; strip += count) {
      const int64_t image = strip / tiling_.down;
      const int64_t top = strip % tiling_.down;
      count = std::min(strips.end - strip, tiling_.down - top);
      const Tiles tiles{sheet_.data(), corners_.rows(count), sheet_.pitch()};
      for (int64_t channel = channels.begin; channel < channels.end; channel += lanes_) {
        if (reads) sheet_.load(image, channel, 2 * top, (2 * count) + halo_);
        body(tiles, (strip - strips.begin) * tiling_.across, channel - channels.begin);
        if (!reads) sheet_.store(image, channel, 2 * top, 2 * count);
      }
    }
  }

  int64_t lanes_ = sheet_loops().lanes;
  const Tiling& tiling_;
  int64_t halo_;
  Sheet sheet_;
  Grid corners_;
};

// To get the image, the inputs are the response, and the filters are transposed and flipped.
class Winograd {
 public:
  Winograd(ConvolutionPart wanted, const PlaneConvolution& given)
      : is_reversed_(wanted == kImage),
        inputs_(given.parts[is_reversed_ ? kResponse : kImage]),
        outputs_(given.parts[is_reversed_ ? kImage : kResponse]),
        weight_(alias(given.parts[kWeight].is_contiguous(channels_last)
                          ? given.parts[kWeight]
                          : contiguous_as(given.parts[kWeight], float32))),
        padding_(is_reversed_ ? Pair{2 - given.padding[0], 2 - given.padding[1]} : given.padding),
        tiling_(outputs_),
        bias_(given.bias.defined() ? given.bias.data_ptr<float>() : nullptr) {}

  [[nodiscard]] int64_t work() const {
    return 2 * tiling_.count() * sources_.size() * targets_.size();
  }

  // Whichever of the filters and the inputs is smaller is transformed first, for all threads.
  [[nodiscard]] bool fill_outputs() {
    tiling_.count() >= targets_.size() ? respond_by_tiles() : respond_by_filters();
    return is_finite_;
  }
  [[nodiscard]] bool fill_weight() {
    tiling_.count() <= kBlockDepth ? correlate_at_once() : correlate_in_slices();
    return is_finite_;
  }

 private:
  [[nodiscard]] TileMover input_mover(int64_t strips) const {
    return {inputs_, tiling_, strips, 2, padding_};
  }
  void enter_inputs(Spectrum to, const TileMover& mover, Range strips, Range sources) const {
    mover.read(strips, sources, [&](const Tiles& tiles, int64_t row, int64_t column) {
      loops_.enter_inputs(to.from(row, column), tiles);
    });
  }
  [[nodiscard]] Spectra all_inputs() const {
    Spectra all(tiling_.count(), sources_.size());
    parallel_for(sources_.slabs(), 8 * tiling_.count() * sources_.size(),
                 [&](int64_t begin, int64_t end) {
                   const Range sources{sources_.slab(begin).begin, sources_.slab(end - 1).end};
                   enter_inputs(all.at(0, sources.begin), input_mover(tiling_.down), tiling_.strips,
                                sources);
                 });
    return all;
  }
  void enter_outputs(const Spectra& to, const TileMover& mover, Range strips, Range targets) const {
    mover.read(strips, targets, [&](const Tiles& tiles, int64_t row, int64_t column) {
      loops_.enter_outputs(to.in_panel(row, column), tiles);
    });
  }
  void leave_outputs(const TileMover& mover, const Spectra& from, Range strips, Range targets) {
    mover.write(strips, targets, [&](const Tiles& tiles, int64_t row, int64_t column) {
      const auto bias = lanes_of(bias_, targets.begin + column, targets_.end);
      if (!loops_.leave_outputs(tiles, from.at(row, column), bias.data())) is_finite_ = false;
    });
  }

  // Nine rows for each source, with a lane for each target.
  void stage_filters(float* room, Range sources, Range targets) const {
    const bool has_planes = weight_.is_contiguous();
    const Matrix<const float> own{weight_.data_ptr<float>(), has_planes ? kTaps : 1,
                                  kTaps * weight_.size(1)};
    const Matrix<const float> from =
        (is_reversed_ ? own.transposed() : own).from(sources.begin, targets.begin);
    if (targets.size() < lanes_) std::fill_n(room, sources.size() * kTaps * lanes_, 0);
    if (!has_planes) {
      for (int64_t tap = 0; tap < kTaps; ++tap) {
        products_.copy({room + (tap * lanes_), kTaps * lanes_, 1},
                       {from.data + (tap * weight_.size(1)), from.row_stride, from.column_stride},
                       sources.size(), targets.size());
      }
      return;
    }
    const int64_t run = is_reversed_ ? 1 : sources.size();
    for (int64_t i = 0; i < sources.size(); i += run) {
      products_.copy({room + (i * kTaps * lanes_), lanes_, 1}, {from.row(i), 1, from.column_stride},
                     run * kTaps, targets.size());
    }
  }
  void enter_filters(const Spectra& to, Pair corner, Range sources, Range targets) const {
    alignas(64) float room[kStagedChannels * kTaps * kMostLanes];
    const auto enter = [&](int64_t row, int64_t column) {
      const Range some{sources.begin + row,
                       std::min(sources.begin + row + kStagedChannels, sources.end)};
      stage_filters(
          room, some,
          {targets.begin + column, std::min(targets.begin + column + lanes_, targets.end)});
      loops_.enter_filters(to.in_panel(corner[0] + row, corner[1] + column), room, some.size(),
                           is_reversed_);
    };
    for (int64_t column = 0; column < targets.size(); column += lanes_) {
      for (int64_t row = 0; row < sources.size(); row += kStagedChannels) enter(row, column);
    }
  }
  void leave_filters(float* weight, const Spectra& from, Range sources, Range targets) {
    alignas(64) float room[kStagedChannels * kTaps * kMostLanes];
    const Matrix<float> filters{weight, sources_.size() * kTaps, 1};
    for (int64_t column = 0; column < targets.size(); column += lanes_) {
      for (int64_t row = 0; row < sources.size(); row += kStagedChannels) {
        const int64_t count = std::min(kStagedChannels, sources.size() - row);
        if (!loops_.leave_filters(room, from.at(row, column), count)) is_finite_ = false;
        products_.copy(filters.from(targets.begin + column, (sources.begin + row) * kTaps),
                       {room, 1, lanes_}, std::min(lanes_, targets.size() - column), count * kTaps);
      }
    }
  }

  void respond_by_tiles() {
    const Spectra filters(sources_.size(), targets_.size());
    parallel_for(sources_.slabs() * targets_.slabs(), 8 * weight_.numel(),
                 [&](int64_t begin, int64_t end) {
                   for (int64_t task = begin; task < end; ++task) {
                     const Range sources = sources_.slab(task % sources_.slabs());
                     const Range targets = targets_.slab(task / sources_.slabs());
                     enter_filters(filters, {sources.begin, targets.begin}, sources, targets);
                   }
                 });
    const int64_t wanted = rounded_up(ceil_div(tiling_.count(), kTilesPerBlock), get_num_threads());
    const int64_t blocks = std::min(wanted, tiling_.strips.size());
    const int64_t most = ceil_div(tiling_.strips.size(), blocks);
    parallel_for(blocks, work(), [&](int64_t begin, int64_t end) {
      const TileMover reader = input_mover(most);
      const TileMover writer(outputs_, tiling_, most);
      const Spectra inputs(most * tiling_.across, sources_.size());
      const Spectra sums(most * tiling_.across, std::min(kSlab, targets_.size()));
      for (int64_t block = begin; block < end; ++block) {
        const Range strips = tiling_.strips.part(block, blocks);
        enter_inputs(inputs.at(0, 0), reader, strips, sources_);
        for (int64_t slab = 0; slab < targets_.slabs(); ++slab) {
          const Range targets = targets_.slab(slab);
          for (int64_t i = 0; i < kMatrices; ++i) {
            products_.by_panels({sums.matrix(i), inputs.matrix(i),
                                 filters.panels(i).after(targets.begin),
                                 strips.size() * tiling_.across, rounded_up(targets.size(), lanes_),
                                 sources_.size()});
          }
          leave_outputs(writer, sums, strips, targets);
        }
      }
    });
  }

  void respond_by_filters() {
    const Spectra inputs = all_inputs();
    const int64_t share =
        weight_.numel() / targets_.size() * kSlab / (sources_.slabs() * kMatrices);
    parallel_for(targets_.slabs(), work(), [&](int64_t begin, int64_t end) {
      const TileMover writer(outputs_, tiling_, tiling_.down);
      const Spectra filters(kSlab, kSlab);
      const Spectra sums(tiling_.count(), kSlab);
      for (int64_t task = begin; task < end; ++task) {
        const Range targets = targets_.slab(task);
        const bool fetches = !is_reversed_ && targets.end + kSlab <= targets_.end;
        const float* next = weight_.data_ptr<float>() + (targets.end * sources_.size() * kTaps);
        for (int64_t slab = 0; slab < sources_.slabs(); ++slab) {
          const Range sources = sources_.slab(slab);
          enter_filters(filters, {0, 0}, sources, targets);
          for (int64_t i = 0; i < kMatrices; ++i, next += fetches ? share : 0) {
            products_.by_panels({sums.matrix(i),
                                 inputs.matrix(i).from(0, sources.begin),
                                 filters.panels(i),
                                 tiling_.count(),
                                 rounded_up(targets.size(), lanes_),
                                 sources.size(),
                                 slab > 0 ? sums.matrix(i) : Matrix<float>(),
                                 {next, fetches ? share * int64_t{sizeof(float)} : 0}});
          }
        }
        leave_outputs(writer, sums, tiling_.strips, targets);
      }
    });
  }

  // Adds the products of some tiles to the sums, or starts those. Short runs keep them accurate.
  void add_tiles(const Spectra& sums, Pair sizes, const Spectra& inputs, int64_t first_source,
                 const Spectra& outputs, int64_t tiles, bool starts) const {
    for (int64_t i = 0; i < kMatrices; ++i) {
      for (int64_t done = 0; done < tiles; done += kSlab) {
        const Panels<float> panels{outputs.panels(i).data + (done * loops_.panel_width),
                                   outputs.panels(i).depth};
        products_.by_panels({sums.matrix(i), inputs.matrix(i).from(done, first_source).transposed(),
                             panels, sizes[0], rounded_up(sizes[1], lanes_),
                             std::min(kSlab, tiles - done),
                             starts && done == 0 ? Matrix<float>() : sums.matrix(i)});
      }
    }
  }

  void correlate_at_once() {
    const Spectra inputs = all_inputs();
    parallel_for(targets_.slabs(), work(), [&](int64_t begin, int64_t end) {
      const TileMover reader(outputs_, tiling_, tiling_.down);
      const Spectra outputs(tiling_.count(), kSlab);
      const Spectra sums(kSlab, kSlab);
      for (int64_t task = begin; task < end; ++task) {
        const Range targets = targets_.slab(task);
        enter_outputs(outputs, reader, tiling_.strips, targets);
        for (int64_t slab = 0; slab < sources_.slabs(); ++slab) {
          const Range sources = sources_.slab(slab);
          add_tiles(sums, {sources.size(), targets.size()}, inputs, sources.begin, outputs,
                    tiling_.count(), true);
          leave_filters(weight_.data_ptr<float>(), sums, sources, targets);
        }
      }
    });
  }

  void sum_over_strips(float* weight, Range all, Range sources, Range targets) {
    const int64_t most = ceil_div(kTilesPerBlock, tiling_.across);
    const TileMover input_reader = input_mover(most);
    const TileMover output_reader(outputs_, tiling_, most);
    const Spectra inputs(most * tiling_.across, sources.size());
    const Spectra outputs(most * tiling_.across, targets.size());
    const Spectra sums(sources.size(), targets.size());
    for (int64_t first = all.begin; first < all.end; first += most) {
      const Range strips{first, std::min(first + most, all.end)};
      enter_inputs(inputs.at(0, 0), input_reader, strips, sources);
      enter_outputs(outputs, output_reader, strips, targets);
      add_tiles(sums, {sources.size(), targets.size()}, inputs, 0, outputs,
                strips.size() * tiling_.across, first == all.begin);
    }
    leave_filters(weight, sums, sources, targets);
  }

  // The tiles are cut into slices by size alone, so the threads do not change the result.
  void correlate_in_slices() {
    constexpr int64_t kMostTasks = 16;
    const int64_t blocks = sources_.slabs() * targets_.slabs();
    const auto useful = static_cast<uint64_t>(
        std::min({ceil_div(kMostTasks, blocks), tiling_.count() / (kBlockDepth / 2),
                  tiling_.strips.size()}));
    const auto slices = static_cast<int64_t>(std::bit_floor(useful));
    const int64_t size = weight_.numel();
    auto* total = weight_.data_ptr<float>();
    const Scratch<float> others((slices - 1) * size);
    parallel_for(slices * blocks, work(), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t slice = task / blocks;
        sum_over_strips(slice == 0 ? total : others.data() + ((slice - 1) * size),
                        tiling_.strips.part(slice, slices), sources_.slab(task % sources_.slabs()),
                        targets_.slab(task % blocks / sources_.slabs()));
      }
    });
    parallel_for(size, (slices - 1) * size, [&](int64_t begin, int64_t end) {
      for (const float* part = others.data(); part < others.data() + ((slices - 1) * size);
           part += size)
        std::transform(total + begin, total + end, part + begin, total + begin, std::plus<>());
    });
  }

  const SheetLoops& loops_ = sheet_loops();
  const ProductLoops<float>& products_ = product_loops<float>();
  int64_t lanes_ = loops_.lanes;
  bool is_reversed_;
  Planes inputs_;
  Planes outputs_;
  Range sources_{0, inputs_.channels};
  Range targets_{0, outputs_.channels};
  Tensor weight_;
  Pair padding_;
  Tiling tiling_;
  const float* bias_;
  std::atomic<bool> is_finite_{true};
};

// Whether the filters have a tap's worth of zeros, as masked, pruned and identity filters do.
bool has_hidden_taps(const Tensor& weight) {
  const IntList strides = weight.stride();
  const auto* first = weight.data_ptr<float>();
  int64_t zeros = 0;
  for (int64_t channel = 0; channel < kMostLanes; ++channel) {
    for (int64_t tap = 0; tap < kTaps; ++tap)
      zeros += first[(channel * strides[1]) + (tap / 3 * strides[2]) + (tap % 3 * strides[3])] == 0
                   ? 1
                   : 0;
  }
  return zeros >= kMostLanes;
}

}  // namespace

bool try_winograd(ConvolutionPart wanted, const PlaneConvolution& given) {
  constexpr int64_t kWidest = 2048;
  constexpr int64_t kFilterCost = 64;  // of its transform, in multiplications
  const Tensor& weight = given.parts[kWeight];
  const Tensor& outputs = given.parts[wanted == kImage ? kImage : kResponse];
  if (weight.shape().after(2) != IntList{3, 3} || given.groups != 1 || given.stride != Pair{1, 1} ||
      given.dilation != Pair{1, 1} || std::min(weight.size(0), weight.size(1)) < kMostLanes ||
      std::ranges::max(given.padding) > 2 || outputs.size(3) > kWidest)
    return false;
  const int64_t tiles =
      outputs.size(0) * ceil_div(outputs.size(2), 2) * ceil_div(outputs.size(3), 2);
  if ((kMatrices * tiles) + kFilterCost >= (kTaps - 1) * outputs.numel() / outputs.size(1))
    return false;
  if (wanted != kWeight && has_hidden_taps(weight)) return false;
  Winograd winograd(wanted, given);
  const KernelScope scope(winograd.work(), given.bias.defined() ? given.bias : weight);
  return wanted == kWeight ? winograd.fill_weight() : winograd.fill_outputs();
}

}  // namespace rushlight::cpu
