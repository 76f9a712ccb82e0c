// The Backend of a CUDA or OpenCL device. Each primitive is in the file named after it, beside the
// source of its kernels.
#pragma once

#include <atomic>
#include <mutex>
#include <unordered_map>

#include "core/backend.h"
#include "core/elements.h"
#include "core/fail.h"
#include "core/random_stream.h"
#include "core/tensors.h"
#include "gpu/device_memory.h"
#include "gpu/source/walk.h"

namespace rushlight::gpu {

/// The tensors that a kernel works on, and a plan that walks them all.
struct Operands {
  explicit Operands(IntList shape) : plan(shape) {}
  /// Broadcasts a tensor to the plan's shape.
  void set(size_t operand, const Tensor& tensor);

  LoopPlan plan;
  Buffers buffers{};
  Steps starts{};
};

/// The most elements per thread, up to 16 bytes of any operand, that are aligned wherever the
/// plan's other axes lead. Along its first axis, each operand must be contiguous or repeated.
int64_t widest_lanes(const LoopPlan& plan, const Steps& starts, std::span<const DType> dtypes);
/// Makes the plan's first axis count packs of `lanes` elements, and drops any that are left over.
void count_in_packs(LoopPlan& plan, int64_t lanes);

/// Smaller tensors share the general kernel: a vectorised one would not repay its compilation.
inline constexpr int64_t kFewestToVectorise = 16384;

std::unique_ptr<RandomStream> new_random_stream();

class GpuBackend final : public Backend {
 public:
  GpuBackend(Device device, const Platform& platform);

  [[nodiscard]] Device device() const override { return device_; }
  Ref<Storage> allocate(int64_t nbytes, DType dtype) override;
  [[nodiscard]] DType at_best(DType dtype) const override;
  Scalar read(const Tensor& input) override;

  void copy(const Tensor& out, const Operand& input) override;
  void map(FormulaId formula, DType compute, const Tensor& out,
           std::span<const Operand> inputs) override;
  void ramp(const Tensor& out, const Scalar& start, const Scalar& step) override;

  void reduce(Reduction op, const Tensor& out, const Tensor& input, DimSet dims,
              int64_t divisor) override;
  void select_extreme(Reduction op, const Tensor& values, const Tensor& indices,
                      const Tensor& input, int64_t dim) override;
  void scan(Reduction op, const Tensor& out, const Tensor& input) override;
  void sort(const Tensor& order, const Tensor& input, bool descending) override;
  void search(const Tensor& counts, const Tensor& sorted, const Tensor& values,
              bool right) override;

  void matmul(const Tensor& out, const Tensor& left, const Geometry& a, const Tensor& right,
              const Geometry& b) override;

  std::optional<int64_t> index_offsets(const Tensor& offsets, const Tensor& index, int64_t size,
                                       int64_t stride) override;
  Tensor mask_offsets(const Tensor& mask, IntList strides) override;
  void gather(const Tensor& out, const Tensor& frame, const Tensor& offsets) override;
  void scatter(const Tensor& frame, const Tensor& offsets, const Tensor& values,
               std::optional<Reduction> combine) override;

  RandomStream& random_stream() override;
  [[nodiscard]] const FusedKernels& fused() const override;

  // Each of these throws in a child that was forked after the device started.
  Driver& driver();
  DeviceMemory& memory();
  void synchronize();

  [[nodiscard]] bool is_inherited() const { return fork_guard_.is_inherited(); }
  /// The dtype in which a reduction or a scan keeps its totals.
  [[nodiscard]] DType total_dtype(Reduction op, DType stored) const;
  Tensor scratch(IntList sizes, DType dtype) {
    return rushlight::allocate("a device kernel", *this, sizes, dtype);
  }

  template <class Arguments, class BufferArray = Buffers>
  void launch(const Recipe& recipe, int64_t groups, const BufferArray& buffers,
              const Arguments& arguments) {
    static_assert(std::has_unique_object_representations_v<Arguments>, "the fields leave gaps");
    driver().launch(kernel_for(recipe), groups, buffers, std::as_bytes(std::span(&arguments, 1)));
  }

  Kernel kernel_for(const Recipe& recipe);
  /// For a kernel that no Recipe describes. `write` is told whether the device has float64.
  Kernel kernel_for(const std::string& key, const std::function<std::string(bool)>& write);

  /// Launches a thread for each position of the plan, filling in `arguments.walk`.
  template <class Arguments>
  void launch_over(Recipe recipe, const Operands& operands, Arguments arguments) {
    const LoopPlan& plan = operands.plan;
    recipe.wide = needs_wide(plan);
    recipe.deep = is_deep(plan);
    for (int64_t outer = 0; outer < plan.count_from(kWalkAxes); ++outer) {
      Steps starts = plan.offsets_at(kWalkAxes, outer);
      for (size_t i = 0; i < kMaxOperands; ++i) starts[i] += operands.starts[i];
      arguments.walk = walk_over(plan, starts);
      launch(recipe, ceil_div(arguments.walk.count, kGroupSize), operands.buffers, arguments);
    }
  }

 private:
  struct RecipeHash {
    size_t operator()(const Recipe& recipe) const;
  };

  Kernel build(const std::string& text);
  void copy_within(const Tensor& out, const Operand& input);
  void upload(const Tensor& out, const Tensor& input);
  void download(const Tensor& out, const Tensor& input);

  Device device_;
  ForkGuard fork_guard_;
  const DeviceProperties& properties_;
  std::unique_ptr<Driver> driver_;
  DeviceMemory memory_;

  std::mutex mutex_;
  std::unordered_map<Recipe, Kernel, RecipeHash> kernels_;
  std::unordered_map<std::string, Kernel> keyed_kernels_;
  std::unique_ptr<RandomStream> random_stream_ = new_random_stream();
};

inline GpuBackend& gpu_of(const Tensor& tensor) {
  return static_cast<GpuBackend&>(tensor.untyped_storage().backend());
}

/// A number as a kernel argument: two words that hold one element of `dtype`.
void store_number(i64 (&words)[2], const Scalar& number, DType dtype);

/// A dtype of this size whose elements can be moved without changing a bit.
DType carrier_of(DType dtype);

}  // namespace rushlight::gpu
