// Shares mixing and distances among threads.
#include "core/fused/mixing.h"
#include "cpu/cpu_backend.h"
#include "cpu/fused/families.h"
#include "cpu/fused/layer_loops.h"
#include "cpu/fused/row_loops.h"
#include "cpu/scratch.h"
#include "cpu/staging.h"

namespace rushlight::cpu {
namespace {

class CpuMixing final : public MixingKernels {
 public:
  void mix(const Tensor& out, const Tensor& input, const Mixture& mixture) const override {
    constexpr int64_t kMostVectorsOfRoom = int64_t{1} << 16;
    const Tensor& weights = mixture.weights;
    const MixJob job{out.data_ptr(),
                     input.data_ptr(),
                     mixture.starts.data_ptr<int64_t>(),
                     mixture.places.data_ptr<int64_t>(),
                     weights.defined() ? weights.data_ptr() : nullptr,
                     input.size(1),
                     out.size(1),
                     out.size(2),
                     input.numel() == input.size(1) && weights.defined()};
    const DType dtype = out.dtype();
    const int64_t outer = out.size(0);
    const int64_t work = outer * job.inner * (job.outputs + mixture.places.numel());
    const KernelScope scope(work, out, input, mixture.starts, mixture.places,
                            weights.defined() ? weights : out);
    if (job.inner > 1 || outer < kPlanesAbreast || job.inputs + job.outputs > kMostVectorsOfRoom) {
      parallel_for(outer * job.outputs, work,
                   [&](int64_t begin, int64_t end) { row_loops().mix[dtype](job, begin, end); });
      return;
    }
    parallel_for(ceil_div(outer, kPlanesAbreast), work, [&](int64_t begin, int64_t end) {
      const Scratch<std::byte> room((job.inputs + job.outputs) * kWidestVectorBytes);
      row_loops().mix_abreast[dtype](job, begin * kPlanesAbreast,
                                     std::min(end * kPlanesAbreast, outer), room.data());
    });
  }

  void sample(const Tensor& out, const Tensor& left, const Tensor& right,
              const Mixture& mixture) const override {
    const MixJob job{out.data_ptr(),
                     right.data_ptr(),
                     mixture.starts.data_ptr<int64_t>(),
                     mixture.places.data_ptr<int64_t>(),
                     nullptr,
                     right.size(0),
                     left.size(0),
                     left.size(1)};
    const std::byte* rows = left.data_ptr();
    const DType dtype = out.dtype();
    const int64_t work = job.inner * (job.outputs + out.numel());
    const KernelScope scope(work, out, left, right, mixture.starts, mixture.places);
    parallel_for(job.outputs, work, [&](int64_t begin, int64_t end) {
      row_loops().sample[dtype](job, rows, begin, end);
    });
  }
};

class CpuDistances final : public DistanceKernels {
 public:
  void measure(const Tensor& out, const Tensor& points, const Tensor& others, Metric metric,
               bool only_later) const override {
    constexpr int64_t kOthersAtOnce = 64;  // which stay in the cache while the points go by
    constexpr int64_t kPointsAtOnce = 32;
    const auto loop = row_loops().measure[static_cast<size_t>(metric)];
    const auto [batch, m, k, n] =
        std::array{points.size(0), points.size(1), points.size(2), others.size(2)};
    const auto* rows = points.data_ptr<double>();
    const auto* columns = others.data_ptr<double>();
    const DType dtype = out.dtype();
    std::byte* result = out.data_ptr();
    const int64_t strips = ceil_div(m, kPointsAtOnce);
    const int64_t work = out.numel() * (2 + (k / 2));
    const KernelScope scope(work, out, points, others);
    parallel_for(batch * strips, work, [&, m = m, k = k, n = n](int64_t begin, int64_t end) {
      double distances[kOthersAtOnce];
      for (int64_t task = begin; task < end; ++task) {
        const int64_t index = task / strips;
        const int64_t top = task % strips * kPointsAtOnce;
        for (int64_t left = 0; left < n; left += kOthersAtOnce) {
          for (int64_t row = top; row < std::min(top + kPointsAtOnce, m); ++row) {
            const int64_t first = only_later ? std::max(left, row + 1) : left;
            const int64_t count = std::min(left + kOthersAtOnce, n) - first;
            if (count <= 0) break;
            loop(distances, rows + (((index * m) + row) * k), columns + (index * k * n) + first, k,
                 count, n);
            const int64_t skipped = only_later ? (row + 1) * (row + 2) / 2 : 0;
            const int64_t place = (((index * m) + row) * n) + first - skipped;
            convert(kernels(), result + (place * element_size(dtype)), dtype, distances, float64,
                    count);
          }
        }
      }
    });
  }
};

}  // namespace

const MixingKernels& mixing_kernels() {
  static const CpuMixing kernels;
  return kernels;
}

const DistanceKernels& distance_kernels() {
  static const CpuDistances kernels;
  return kernels;
}

}  // namespace rushlight::cpu
