// The storage of a sparse tensor, and its backend; see Note [Sparse tensors].
#include "ops/sparse/storage.h"

#include <map>
#include <mutex>

#include "core/fused.h"
#include "core/lanes.h"
#include "ops/support/common.h"

namespace rushlight::sparse {
namespace {

struct Parts {
  SharedPattern pattern;
  Tensor values;
};

[[noreturn]] void refuse() {
  fail<NotImplementedError>("this op has no sparse form; call to_dense() on the tensor first");
}

class SparseBackend final : public Backend {
 public:
  explicit SparseBackend(Device device) : device_(device) { batching = this; }

  [[nodiscard]] Device device() const override { return device_; }
  [[nodiscard]] bool is_sparse() const override { return true; }
  [[nodiscard]] const FusedKernels& fused() const override { refuse(); }
  [[nodiscard]] const Routines* routines() const override { refuse(); }

  // NOLINTBEGIN(readability-named-parameter): none is used
  Ref<Storage> allocate(int64_t, DType) override { refuse(); }
  Scalar read(const Tensor&) override { refuse(); }
  std::byte* find_data(const Storage&) override { refuse(); }
  void make_ordinary(Storage&) override { refuse(); }
  void copy(const Tensor&, const Operand&) override { refuse(); }
  void map(FormulaId, DType, const Tensor&, std::span<const Operand>) override { refuse(); }
  void ramp(const Tensor&, const Scalar&, const Scalar&) override { refuse(); }
  void reduce(Reduction, const Tensor&, const Tensor&, DimSet, int64_t) override { refuse(); }
  void select_extreme(Reduction, const Tensor&, const Tensor&, const Tensor&, int64_t) override {
    refuse();
  }
  void scan(Reduction, const Tensor&, const Tensor&) override { refuse(); }
  void sort(const Tensor&, const Tensor&, bool) override { refuse(); }
  void search(const Tensor&, const Tensor&, const Tensor&, bool) override { refuse(); }
  void matmul(const Tensor&, const Tensor&, const Geometry&, const Tensor&,
              const Geometry&) override {
    refuse();
  }
  std::optional<int64_t> index_offsets(const Tensor&, const Tensor&, int64_t, int64_t) override {
    refuse();
  }
  Tensor mask_offsets(const Tensor&, IntList) override { refuse(); }
  void gather(const Tensor&, const Tensor&, const Tensor&) override { refuse(); }
  void scatter(const Tensor&, const Tensor&, const Tensor&, std::optional<Reduction>) override {
    refuse();
  }
  RandomStream& random_stream() override { refuse(); }
  // NOLINTEND(readability-named-parameter)

 private:
  Device device_;
};

Backend& sparse_backend(Device device) {
  static std::mutex mutex;
  static auto& backends = *new std::map<Backend*, SparseBackend>;
  Backend* dense = &bare_backend(device);
  const std::scoped_lock lock(mutex);
  return backends.try_emplace(dense, dense->device()).first->second;
}

Parts& parts_of(const Tensor& tensor) {
  if (!is_sparse(tensor)) fail("expected a sparse tensor layout, but this one is strided");
  auto& parts = *static_cast<Parts*>(tensor.untyped_storage().context());
  if (tensor.shape() != parts.pattern->shape || tensor.dtype() != parts.values.dtype()) refuse();
  return parts;
}

}  // namespace

Tensor assemble(SharedPattern pattern, const Tensor& values) {
  const IntList shape = pattern->shape;
  checked_numel("a sparse tensor", shape);
  if (is_sparse(values) || values.dim() == 0 || values.size(0) != pattern->count() ||
      values.shape().after(1) != shape.after(pattern->rank())) {
    fail("a sparse tensor of shape ", shape, " with ", pattern->count(), " entries in ",
         pattern->rank(), " dimensions cannot have values of shape ", values.shape());
  }
  check_same_device("a sparse tensor", backend_of(values), pattern->indices);
  Geometry geometry{shape.copy(), Dims(shape.size())};
  auto parts = std::make_unique<Parts>(Parts{std::move(pattern), alias(values)});
  Ref<Storage> storage = Storage::wrap(
      sparse_backend(values.device()), nullptr, 0,
      [](void* context, std::byte*, int64_t) noexcept { delete static_cast<Parts*>(context); },
      parts.get());
  std::ignore = parts.release();
  mark_born_inside(*storage);
  return make_tensor(std::move(storage), std::move(geometry), values.dtype());
}

SharedPattern pattern_of(const Tensor& sparse) { return parts_of(sparse).pattern; }

Tensor stored_values(const Tensor& sparse) { return alias(parts_of(sparse).values); }

void assign(const Tensor& target, const Tensor& source) {
  Levels levels = levels_of(parts_of(source).values);
  confine_levels(target.untyped_storage(), levels);
  Ref<Node> node;
  if (should_record(target, source)) {
    check_recordable_write("copy_", target);
    node = make_node("CopyBackwards", edges_of(target, source), [](Backward& pass) {
      if (pass.needs(1)) pass.give(1, pass.grad());
    });
  }
  if (target.shape() == source.shape() && target.dtype() == source.dtype() &&
      target.device() == source.device()) {
    parts_of(target) = Parts(parts_of(source));
  } else {
    target.set_data(assemble(pattern_of(source), stored_values(source)));
  }
  finish_write(target, std::move(node));
}

}  // namespace rushlight::sparse
