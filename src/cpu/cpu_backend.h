// The CPU's Backend. Its primitives are defined in the files named after them.
#pragma once

#include "core/backend.h"
#include "core/host.h"
#include "cpu/parallel.h"

namespace rushlight::cpu {

class CpuBackend final : public Backend {
 public:
  [[nodiscard]] Device device() const override { return kCpu; }
  Ref<Storage> allocate(int64_t nbytes, DType dtype) override;
  Scalar read(const Tensor& input) override {
    return Scalar::load(input.data_ptr(), input.dtype());
  }

  void copy(const Tensor& out, const Operand& input) override;
  void map(FormulaId formula, DType compute, const Tensor& out,
           std::span<const Operand> inputs) override;
  void ramp(const Tensor& out, const Scalar& start, const Scalar& step) override;

  void reduce(Reduction op, const Tensor& out, const Tensor& input, DimSet dims,
              int64_t divisor) override;
  void select_extreme(Reduction op, const Tensor& values, const Tensor& indices,
                      const Tensor& input, int64_t dim) override;
  void scan(Reduction op, const Tensor& out, const Tensor& input) override;
  bool scan_extremes(Reduction op, const Tensor& values, const Tensor& positions,
                     const Tensor& input) override;
  void sort(const Tensor& order, const Tensor& input, bool descending) override;
  bool select_ranks(const Tensor& positions, const Tensor& input, const Tensor& ranks) override;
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
  bool gather_along(const Tensor& out, const Tensor& input, int64_t dim,
                    const Tensor& index) override;
  bool scatter_along(const Tensor& target, int64_t dim, const Tensor& index, const Tensor& values,
                     std::optional<Reduction> combine) override;

  RandomStream& random_stream() override;
  [[nodiscard]] const FusedKernels& fused() const override;
  [[nodiscard]] const Routines* routines() const override;
};

/// Suspends the host for the rest of the scope if the work is long; see HostSuspension.
class KernelScope {
 public:
  template <class... Tensors>
  explicit KernelScope(int64_t work, const Tensors&... used) {
    if (work < kLongWork) return;
    (pin(used), ...);
    suspension_.begin();
  }

 private:
  void pin(const Tensor& tensor) { suspension_.pin(tensor); }
  void pin(std::span<const Operand> operands) {
    for (const Operand& operand : operands) {
      if (operand.is_tensor()) pin(operand.tensor());
    }
  }

  HostSuspension suspension_;
};

}  // namespace rushlight::cpu
