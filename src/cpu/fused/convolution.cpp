// Convolution as a matrix product whose left side is the image, read where it lies.
//
// Element (stop, tap) of that matrix is at the stop's offset plus the tap's, so two short tables
// describe any rank, stride, dilation and layout. Vectors run across the filters. With too few
// filters for that, they run along the rows of the image instead.
#include "core/fused/convolution.h"

#include <rushlight/runtime.h>

#include <algorithm>

#include "cpu/cpu_backend.h"
#include "cpu/fused/families.h"
#include "cpu/fused/lattice.h"
#include "cpu/fused/sheets.h"

namespace rushlight::cpu {
namespace {

constexpr int64_t kStopsPerBlock = 96;
constexpr int64_t kFiltersPerBlock = kWidestPanel;
constexpr int64_t kTapsPerBlock = 192;
constexpr int64_t kRowsPerBand = 32;
constexpr int64_t kFewFilters = 4;
constexpr int64_t kMostSlices = 16;
constexpr int64_t kPartialSumBudget = int64_t{1} << 20;

// If so, the taps are counted in the order in which they lie.
bool has_channels_last(const Tensor& filters) {
  return !filters.is_contiguous() && filters.stride()[2] == 1;
}

// Everything that the loops need, read from the tensors before the host may touch them.
template <class T>
class Convolution {
 public:
  Convolution(const Tensor& response, const Tensor& patches, const Tensor& filters)
      : rank_(response.dim() - 2),
        groups_(filters.size(0)),
        filter_count_(filters.size(1)),
        image_(patches.data_ptr<T>()),
        image_group_stride_(filters.size(2) * patches.stride()[1]),
        stops_(patches, 0, 2 + rank_, rank_),
        rows_(patches, 0, 2 + rank_, rank_ - 1),
        taps_(Lattice(patches, 1, 2, rank_)
                  .up_to(filters.size(2))
                  .with_lead_last(has_channels_last(filters))
                  .first(filters.shape().after(2).numel())),
        filters_(filters.data_ptr<T>()),
        filter_strides_{filters.stride()[0], filters.stride()[1]},
        filter_taps_(Lattice(filters, 2, 3, rank_).with_lead_last(has_channels_last(filters))),
        filter_step_(filter_taps_.step()),
        response_(response.data_ptr<T>()),
        area_(response.shape().after(2).numel()),
        row_length_(response.size(-1)),
        channels_last_(!response.is_contiguous()),
        runs_along_rows_(filter_count_ <= kFewFilters && row_length_ >= kFewFilters &&
                         !channels_last_ && patches.stride()[patches.dim() - 1] == 1) {}

  [[nodiscard]] int64_t work() const {
    return stops_.count() * groups_ * filter_count_ * std::max<int64_t>(depth() / 8, 1);
  }
  void respond(const T* bias) const {
    runs_along_rows_ ? respond_along_rows(bias) : respond_across_filters(bias);
  }
  void filter_grad() const {
    runs_along_rows_ ? filter_grad_along_rows() : filter_grad_across_filters();
  }

 private:
  // Up to kFiltersPerBlock filters of one group.
  struct Block {
    int64_t group;
    int64_t first;
    int64_t count;
    int64_t channel;  // the first one's, in the response
  };

  [[nodiscard]] int64_t depth() const { return std::ssize(taps_); }
  [[nodiscard]] int64_t block_width() const { return std::min(filter_count_, kFiltersPerBlock); }
  [[nodiscard]] int64_t blocks_per_group() const {
    return ceil_div(filter_count_, kFiltersPerBlock);
  }
  [[nodiscard]] Block block(int64_t index) const {
    const int64_t group = index / blocks_per_group();
    const int64_t first = index % blocks_per_group() * kFiltersPerBlock;
    return {group, first, std::min(kFiltersPerBlock, filter_count_ - first),
            (group * filter_count_) + first};
  }
  [[nodiscard]] const T* image_of(int64_t group) const {
    return image_ + (group * image_group_stride_);
  }
  [[nodiscard]] T* filter(int64_t group, int64_t index) const {
    return filters_ + (group * filter_strides_[0]) + (index * filter_strides_[1]);
  }

  // The response as (stop, channel), from a stop to the end of its image.
  [[nodiscard]] Matrix<T> response_at(int64_t stop, int64_t channel) const {
    const int64_t channels = groups_ * filter_count_;
    T* image = response_ + (stop / area_ * area_ * channels);
    return (channels_last_ ? Matrix<T>{image, channels, 1} : Matrix<T>{image, 1, area_})
        .from(stop % area_, channel);
  }

  // Calls `visit(done, length)` for the part of some stops that lies in each image.
  template <class Visit>
  void for_each_image(int64_t first, int64_t count, const Visit& visit) const {
    for (int64_t done = 0, length = 0; done < count; done += length) {
      length = std::min(count - done, area_ - ((first + done) % area_));
      visit(done, length);
    }
  }

  // Empty if the taps are evenly spaced.
  [[nodiscard]] std::vector<int64_t> filter_places() const {
    return filter_taps_.first(filter_step_ ? 0 : depth());
  }

  // A block of filters, one in each column, copied into `room` if their taps need `places`.
  [[nodiscard]] Matrix<const T> gathered(const Block& part, const std::vector<int64_t>& places,
                                         T* room) const {
    if (filter_step_) return {filter(part.group, part.first), *filter_step_, filter_strides_[1]};
    // Filters that lie side by side are read together.
    const bool by_taps = filter_strides_[1] < filter_taps_.offset_of(depth() - 1);
    const Matrix<T> copy = by_taps ? Matrix<T>{room, part.count, 1} : Matrix<T>{room, 1, depth()};
    const T* first = filter(part.group, part.first);
    const int64_t apart = filter_strides_[1];
    for (int64_t tap = 0; by_taps && tap < depth(); ++tap) {
      for (int64_t i = 0; i < part.count; ++i) copy.row(tap)[i] = first[places[tap] + (i * apart)];
    }
    for (int64_t i = 0; !by_taps && i < part.count; ++i) {
      std::ranges::transform(places, room + (i * depth()),
                             [from = first + (i * apart)](int64_t at) { return from[at]; });
    }
    return copy;
  }

  void pack_filters(T* room, const Block& part, const std::vector<int64_t>& places) const {
    const Scratch<T> copy(places.size() * part.count);
    loops_.pack(room, gathered(part, places, copy.data()), depth(), part.count);
  }

  // One thread's responses to blocks of filters, at blocks of stops.
  class Responder {
   public:
    Responder(const Convolution& job, const T* bias)
        : job_(job), bias_(bias), sums_(kStopsPerBlock * job.block_width()) {}

    void respond(const Block& part, const T* packed, int64_t first, Bytes upcoming = {}) {
      const int64_t count = std::min(kStopsPerBlock, job_.stops_.count() - first);
      if (std::exchange(listed_, first) != first) job_.stops_.list(offsets_.data(), first, count);
      const Matrix<T> result = job_.channels_last_ ? job_.response_at(first, part.channel)
                                                   : Matrix<T>{sums_.data(), part.count, 1};
      job_.loops_.tabled_by_panels({result,
                                    {job_.image_of(part.group), offsets_.data(), job_.taps_.data()},
                                    {packed, job_.depth()},
                                    count,
                                    part.count,
                                    job_.depth(),
                                    Matrix<const T>{bias_, 0, 1}.from(0, part.channel),
                                    upcoming});
      if (job_.channels_last_) return;
      job_.for_each_image(first, count, [&](int64_t done, int64_t length) {
        job_.loops_.copy(job_.response_at(first + done, part.channel).transposed(),
                         result.from(done, 0).transposed(), part.count, length);
      });
    }

   private:
    const Convolution& job_;
    const T* bias_;
    Scratch<T> sums_;
    std::array<int64_t, kStopsPerBlock> offsets_{};
    int64_t listed_ = -1;
  };

  // With many stops, all filters are packed first. With few, each block is used while it is cached.
  void respond_across_filters(const T* bias) const {
    const int64_t blocks = groups_ * blocks_per_group();
    const int64_t room = packed_size(depth(), block_width());
    const std::vector<int64_t> places = filter_places();
    if (stops_.count() < blocks * kFiltersPerBlock && blocks >= get_num_threads()) {
      parallel_for(blocks, work(), [&](int64_t begin, int64_t end) {
        const Scratch<T> packed(room);
        Responder responder(*this, bias);
        for (int64_t index = begin; index < end; ++index) {
          pack_filters(packed.data(), block(index), places);
          for (int64_t first = 0; first < stops_.count(); first += kStopsPerBlock)
            responder.respond(block(index), packed.data(), first,
                              first == 0 ? filters_after(index) : Bytes());
        }
      });
      return;
    }
    const Scratch<T> packed(blocks * room);
    parallel_for(blocks, blocks * room, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index)
        pack_filters(packed.data() + (index * room), block(index), places);
    });
    const int64_t tasks = ceil_div(stops_.count(), kStopsPerBlock) * blocks;
    parallel_for(tasks, work(), [&](int64_t begin, int64_t end) {
      Responder responder(*this, bias);
      for (int64_t task = begin; task < end; ++task) {
        responder.respond(block(task % blocks), packed.data() + (task % blocks * room),
                          task / blocks * kStopsPerBlock);
      }
    });
  }

  [[nodiscard]] Bytes filters_after(int64_t index) const {
    if (index + 1 == groups_ * blocks_per_group() || filter_strides_[1] != depth()) return {};
    const Block next = block(index + 1);
    return {filter(next.group, next.first), next.count * depth() * int64_t{sizeof(T)}};
  }

  // Sums the gradient of a block of filters over some stops, into a matrix of (tap, filter).
  void sum_over_stops(Matrix<T> sums, const Block& part, int64_t begin, int64_t end) const {
    const Scratch<T> staged(kBlockDepth * part.count);
    const Scratch<T> packed(packed_size(kBlockDepth, part.count));
    std::array<int64_t, kBlockDepth> offsets{};
    for (int64_t first = begin; first < end; first += kBlockDepth) {
      const int64_t count = std::min(kBlockDepth, end - first);
      Matrix<T> grads = response_at(first, part.channel);
      if (!channels_last_ && (first % area_) + count > area_) {
        grads = {staged.data(), part.count, 1};
        for_each_image(first, count, [&](int64_t done, int64_t length) {
          loops_.copy(grads.from(done, 0), response_at(first + done, part.channel), length,
                      part.count);
        });
      }
      const Panels<T> panels = loops_.pack(packed.data(), grads, count, part.count);
      stops_.list(offsets.data(), first, count);
      for (int64_t tap = 0; tap < depth(); tap += kTapsPerBlock) {
        const Matrix<T> some = sums.from(tap, 0);
        loops_.tabled_by_panels({some,
                                 {image_of(part.group), taps_.data() + tap, offsets.data()},
                                 panels,
                                 std::min(kTapsPerBlock, depth() - tap),
                                 part.count,
                                 count,
                                 first == begin ? Matrix<T>() : some});
      }
    }
  }

  // The stops are cut into slices by size alone, so the threads do not change the result.
  void filter_grad_across_filters() const {
    const int64_t blocks = groups_ * blocks_per_group();
    const int64_t size = depth() * block_width();
    const int64_t affordable =
        std::clamp<int64_t>(kPartialSumBudget / (blocks * size), 1, kMostSlices);
    const int64_t length =
        ceil_div(ceil_div(stops_.count(), affordable), kBlockDepth) * kBlockDepth;
    const int64_t slices = ceil_div(stops_.count(), length);
    const Scratch<T> partial(blocks * slices * size);
    const auto sums_of = [&](int64_t index, int64_t slice) {
      return Matrix<T>{partial.data() + (((index * slices) + slice) * size), block(index).count, 1};
    };
    parallel_for(slices * blocks, work(), [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t slice = task / blocks;
        sum_over_stops(sums_of(task % blocks, slice), block(task % blocks), slice * length,
                       std::min((slice + 1) * length, stops_.count()));
      }
    });
    parallel_for(blocks, blocks * slices * size, [&](int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const Block part = block(index);
        const Matrix<T> total = sums_of(index, 0);
        for (int64_t slice = 1; slice < slices; ++slice)
          std::transform(total.data, total.row(depth()), sums_of(index, slice).data, total.data,
                         std::plus<>());
        loops_.copy({filter(part.group, part.first), depth(), 1}, total.transposed(), part.count,
                    depth());
      }
    });
  }

  [[nodiscard]] int64_t rows_per_image() const { return area_ / row_length_; }
  [[nodiscard]] int64_t bands_per_image() const { return ceil_div(rows_per_image(), kRowsPerBand); }
  [[nodiscard]] int64_t bands() const { return stops_.count() / area_ * bands_per_image(); }

  // Calls `visit(response, image, rows)` for a band of the rows of one channel of the response.
  template <class Visit>
  void visit_band(int64_t band, int64_t channel, const Visit& visit) const {
    const int64_t within = band % bands_per_image() * kRowsPerBand;
    const int64_t first = (band / bands_per_image() * rows_per_image()) + within;
    const int64_t count = std::min(kRowsPerBand, rows_per_image() - within);
    std::array<int64_t, kRowsPerBand> offsets{};
    rows_.list(offsets.data(), first, count);
    visit(Matrix<T>{response_at(first * row_length_, channel).data, row_length_, 1},
          Tabled<T>{image_of(channel / filter_count_), offsets.data(), taps_.data()}, count);
  }

  void respond_along_rows(const T* bias) const {
    const std::vector<int64_t> places = filter_taps_.first(depth());
    const int64_t channels = groups_ * filter_count_;
    parallel_for(bands() * channels, work(), [&](int64_t begin, int64_t end) {
      const Scratch<T> copy(depth());
      for (int64_t task = begin; task < end; ++task) {
        const int64_t channel = task % channels;
        T* weights = copy.data();
        std::ranges::transform(places, weights,
                               [from = filter(channel / filter_count_, channel % filter_count_)](
                                   int64_t at) { return from[at]; });
        visit_band(task / channels, channel, [&](Matrix<T> out, Tabled<T> image, int64_t rows) {
          loops_.weigh_rows(out, image, weights, bias != nullptr ? bias[channel] : 0, rows, depth(),
                            row_length_);
        });
      }
    });
  }

  void filter_grad_along_rows() const {
    parallel_for(groups_ * filter_count_, work(), [&](int64_t begin, int64_t end) {
      std::vector<double> totals;
      for (int64_t channel = begin; channel < end; ++channel) {
        totals.assign(depth(), 0);
        for (int64_t band = 0; band < bands(); ++band) {
          visit_band(band, channel, [&](Matrix<T> grads, Tabled<T> image, int64_t rows) {
            loops_.dot_rows(totals.data(), image, grads, rows, depth(), row_length_);
          });
        }
        std::ranges::copy(totals, filters_ + (channel * depth()));
      }
    });
  }

  const ProductLoops<T>& loops_ = product_loops<T>();
  int64_t rank_;
  int64_t groups_;
  int64_t filter_count_;  // in each group

  const T* image_;
  int64_t image_group_stride_;
  Lattice stops_;
  Lattice rows_;  // of stops
  std::vector<int64_t> taps_;

  T* filters_;
  std::array<int64_t, 2> filter_strides_;
  Lattice filter_taps_;
  std::optional<int64_t> filter_step_;

  T* response_;
  int64_t area_;
  int64_t row_length_;
  bool channels_last_;
  bool runs_along_rows_;
};

template <class T>
void respond_as(const Tensor& response, const Tensor& patches, const Tensor& filters,
                const Tensor& bias) {
  const Convolution<T> convolution(response, patches, filters);
  const T* offsets = bias.defined() ? bias.data_ptr<T>() : nullptr;
  const KernelScope scope(convolution.work(), response, patches, filters,
                          bias.defined() ? bias : filters);
  convolution.respond(offsets);
}

template <class T>
void filter_grad_as(const Tensor& filters, const Tensor& patches, const Tensor& response) {
  const Convolution<T> convolution(response, patches, filters);
  const KernelScope scope(convolution.work(), response, patches, filters);
  convolution.filter_grad();
}

class CpuConvolution final : public ConvolutionKernels {
 public:
  void respond(const Tensor& response, const Tensor& patches, const Tensor& filters,
               const Tensor& bias) const override {
    (filters.dtype() == float32 ? respond_as<float> : respond_as<double>)(response, patches,
                                                                          filters, bias);
  }
  void filter_grad(const Tensor& filters, const Tensor& patches,
                   const Tensor& response) const override {
    (filters.dtype() == float32 ? filter_grad_as<float> : filter_grad_as<double>)(filters, patches,
                                                                                  response);
  }
  [[nodiscard]] bool try_planes(ConvolutionPart wanted,
                                const PlaneConvolution& convolution) const override {
    return try_depthwise(wanted, convolution) || try_winograd(wanted, convolution);
  }
};

}  // namespace

const ConvolutionKernels& convolution_kernels() {
  static const CpuConvolution kernels;
  return kernels;
}

}  // namespace rushlight::cpu
