// The meta device: a backend that allocates nothing, computes nothing and draws nothing.
#include "core/fail.h"
#include "core/fused.h"
#include "core/random_stream.h"
#include "core/routines.h"
#include "core/tensors.h"

namespace rushlight {
namespace {

constexpr const char* kRemedy =
    "; give a model memory with to_empty(device=...), or with load_state_dict(..., assign=True)";

template <class... Arguments>
void skip(Arguments... /*arguments*/) {}

Tensor codes_for(const Tensor& matrices) {
  return allocate("linalg", meta_backend(), matrices.shape().first(matrices.dim() - 2), int32);
}
template <class... Arguments>
Tensor succeed(const Tensor& matrices, Arguments... /*others*/) {
  return codes_for(matrices);
}

class NoStream final : public RandomStream {
 public:
  std::unique_ptr<RandomStream> clone() override { return std::make_unique<NoStream>(); }
  void seed(uint64_t /*seed*/) override {}
  uint64_t initial_seed() override { return 0; }
  std::vector<uint8_t> state() override { return {}; }
  void set_state(std::span<const uint8_t> /*bytes*/) override {}

  void uniform(const Tensor& /*out*/, double /*low*/, double /*high*/) override {}
  void normal(const Tensor& /*out*/, double /*mean*/, double /*deviation*/,
              bool /*singly*/) override {}
  void integers(const Tensor& /*out*/, int64_t /*low*/, uint64_t /*count*/,
                bool /*wide*/) override {}
  void permutation(const Tensor& /*out*/) override {}
  void sample(Law /*law*/, const Tensor& /*out*/, const Tensor& /*first*/,
              const Tensor& /*second*/) override {}

  [[nodiscard]] DType draws_for(DType /*dtype*/) const override { return float64; }
  void accumulate(const Tensor& /*totals*/, const Tensor& /*weights*/) const override {}
};

class MetaBackend final : public Backend {
 public:
  [[nodiscard]] Device device() const override { return kMeta; }
  Ref<Storage> allocate(int64_t nbytes, DType /*dtype*/) override {
    return Storage::wrap(*this, nullptr, nbytes, [](void*, std::byte*, int64_t) noexcept {});
  }

  Scalar read(const Tensor& /*input*/) override {
    fail(
        "item() cannot be called on meta tensors, nor can anything else that needs a value, since "
        "they have none",
        kRemedy);
  }
  std::optional<Scalar> peek(const Tensor& /*input*/) override { return {}; }
  void copy(const Tensor& out, const Operand& /*input*/) override {
    if (!out.is_meta() && out.numel() > 0)
      fail<NotImplementedError>("Cannot copy out of meta tensor; no data", kRemedy);
  }
  Tensor mask_offsets(const Tensor& /*mask*/, IntList /*strides*/) override {
    fail<NotImplementedError>(
        "the shape of this result depends on values, and a meta tensor has none; use where() or "
        "masked_fill() in place of selecting by a mask");
  }

  void map(FormulaId /*formula*/, DType /*compute*/, const Tensor& /*out*/,
           std::span<const Operand> /*inputs*/) override {}
  void ramp(const Tensor& /*out*/, const Scalar& /*start*/, const Scalar& /*step*/) override {}
  void reduce(Reduction /*op*/, const Tensor& /*out*/, const Tensor& /*input*/, DimSet /*dims*/,
              int64_t /*divisor*/) override {}
  void select_extreme(Reduction /*op*/, const Tensor& /*values*/, const Tensor& /*indices*/,
                      const Tensor& /*input*/, int64_t /*dim*/) override {}
  void scan(Reduction /*op*/, const Tensor& /*out*/, const Tensor& /*input*/) override {}
  void sort(const Tensor& /*order*/, const Tensor& /*input*/, bool /*descending*/) override {}
  void search(const Tensor& /*counts*/, const Tensor& /*sorted*/, const Tensor& /*values*/,
              bool /*right*/) override {}
  void matmul(const Tensor& /*out*/, const Tensor& /*left*/, const Geometry& /*a*/,
              const Tensor& /*right*/, const Geometry& /*b*/) override {}
  std::optional<int64_t> index_offsets(const Tensor& /*offsets*/, const Tensor& /*index*/,
                                       int64_t /*size*/, int64_t /*stride*/) override {
    return {};
  }
  void gather(const Tensor& /*out*/, const Tensor& /*frame*/, const Tensor& /*offsets*/) override {}
  void scatter(const Tensor& /*frame*/, const Tensor& /*offsets*/, const Tensor& /*values*/,
               std::optional<Reduction> /*combine*/) override {}

  RandomStream& random_stream() override { return stream_; }
  [[nodiscard]] const FusedKernels& fused() const override {
    static constexpr FusedKernels kNone;
    return kNone;
  }
  [[nodiscard]] const Routines* routines() const override {
    static constexpr Routines kSkipped{
        .linalg =
            {
                .check_size = skip,
                .check_svd_size = skip,
                .check_eigh_size = skip,
                .factor_lu = succeed,
                .solve_lu = skip,
                .order_rows = skip,
                .factor_cholesky = succeed,
                .solve_triangular = skip,
                .factor_ldl = succeed,
                .solve_ldl = skip,
                .factor_qr = skip,
                .form_q = skip,
                .singular_values = succeed,
                .hermitian_eigenvalues = succeed,
                .eigenvalues = succeed,
                .least_squares = [](auto /*driver*/, const Tensor& a,
                                    auto...) { return codes_for(a); },
            },
        .fourier_transform = skip,
        .gamma = {skip, skip, skip},
        .bessel = skip};
    return &kSkipped;
  }

 private:
  NoStream stream_;
};

}  // namespace

Backend& meta_backend() {
  static auto* const backend = new MetaBackend;  // never destroyed: tensors may outlive main
  return *backend;
}

}  // namespace rushlight
