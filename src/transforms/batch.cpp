// The layer that runs each primitive on all lanes at once; see Note [Lanes].
#include "transforms/batch.h"

#include <cstring>
#include <map>
#include <mutex>

namespace rushlight {
namespace batch {
namespace {

bool fills_storage(const Tensor& tensor) {
  return tensor.numel() * tensor.element_size() == tensor.untyped_storage().nbytes() &&
         (tensor.is_contiguous() || is_dense(tensor.geometry()));
}

// Narrows each level along which the one element of a tensor differs.
void narrow_where_lanes_differ(const Call& call, const Tensor& input) {
  const Tensor all = call(input);
  const Tensor host = allocate("vmap", cpu_backend(), all.shape(), all.dtype());
  backend_of(all).copy(host, all);
  const std::byte* values = host.data_ptr();
  const int64_t size = host.element_size();
  // Only the first lane of each outer level is left to look at: the others equal it, or are gone.
  int64_t span = host.numel() * size;
  for (const Ref<Level>& level : call.levels()) {
    const int64_t step = span / level->count;
    if (std::memcmp(values, values + step, span - step) != 0) level->narrow();
    span = step;
  }
}

class BatchingBackend final : public Backend {
 public:
  explicit BatchingBackend(Backend& below) : below_(below), fused_(make_fused(below)) {
    batching = this;
  }

  [[nodiscard]] Device device() const override { return below_.device(); }
  Ref<Storage> allocate(int64_t nbytes, DType dtype) override {
    Ref<Storage> storage = below_.allocate(nbytes, dtype);
    mark_born_inside(*storage);
    return storage;
  }
  [[nodiscard]] DType at_best(DType dtype) const override { return below_.at_best(dtype); }

  Scalar read(const Tensor& input) override {
    const BelowLayer below;
    return below_.read(agreed(input));
  }
  std::optional<Scalar> peek(const Tensor& input) override {
    const BelowLayer below;
    return below_.peek(agreed(input));
  }
  void refuse_if(const Tensor& fault, const std::function<void()>& refuse) override {
    if (std::ranges::none_of(levels_of(fault),
                             [](const Ref<Level>& level) { return level->is_empty; }))
      Backend::refuse_if(fault, refuse);
  }
  std::byte* find_data(const Storage& storage) override { return find_first_lane(storage); }
  void make_ordinary(Storage& storage) override { keep_first_lane(storage); }

  void copy(const Tensor& out, const Operand& input) override {
    const Call call({out}, {input.is_tensor() ? input.tensor() : Tensor()});
    Tensor held;
    below_.copy(call(out), broadcast(call, input, out.dim(), held));
  }

  void map(FormulaId formula, DType compute, const Tensor& out,
           std::span<const Operand> inputs) override {
    SmallVector<Tensor, 3> tensors;
    for (const Operand& input : inputs)
      tensors.push_back(input.is_tensor() ? input.tensor() : Tensor());
    const Call call({out}, {tensors.data(), tensors.size()});
    SmallVector<Operand, 3> operands;
    for (size_t i = 0; i < inputs.size(); ++i)
      operands.push_back(broadcast(call, inputs[i], out.dim(), tensors[i]));
    below_.map(formula, compute, call(out), operands);
  }

  void ramp(const Tensor& out, const Scalar& start, const Scalar& step) override {
    const Call call({out}, {}, Writes::Some);
    const Tensor once = rushlight::allocate("vmap", below_, out.shape(), out.dtype());
    below_.ramp(once, start, step);
    below_.copy(call(out), once);
  }

  void reduce(Reduction op, const Tensor& out, const Tensor& input, DimSet dims,
              int64_t divisor) override {
    const Call call({out}, {input});
    DimSet shifted;
    for (int64_t dim = 0; dim < input.dim(); ++dim) {
      if (dims.has(dim)) shifted.add(dim + call.depth());
    }
    call.fill(out,
              [&](const Tensor& all) { below_.reduce(op, all, call(input), shifted, divisor); });
  }

  void select_extreme(Reduction op, const Tensor& values, const Tensor& indices,
                      const Tensor& input, int64_t dim) override {
    const Call call({values, indices}, {input});
    call.fill(values, [&](const Tensor& all_values) {
      call.fill(indices, [&](const Tensor& all_indices) {
        below_.select_extreme(op, all_values, all_indices,
                              call.aligned(input, std::max<int64_t>(input.dim(), 1)),
                              dim + call.depth());
      });
    });
  }

  void scan(Reduction op, const Tensor& out, const Tensor& input) override {
    const Call call({out}, {input});
    call.fill_stacked(out, [&](const Tensor& all) { below_.scan(op, all, call.stacked(input)); });
  }

  void sort(const Tensor& order, const Tensor& input, bool descending) override {
    const Call call({order}, {input});
    call.fill_stacked(
        order, [&](const Tensor& all) { below_.sort(all, call.stacked(input), descending); });
  }

  void search(const Tensor& counts, const Tensor& sorted, const Tensor& values,
              bool right) override {
    const Call call({counts}, {sorted, values});
    const bool shares_one_row = sorted.size(0) == 1 && !has_lanes(sorted.untyped_storage());
    const auto in_rows = [&](const Tensor& all) {
      return shares_one_row ? alias(all, {{1, all.numel()}, {all.numel(), 1}, all.storage_offset()})
                            : all;
    };
    call.fill_stacked(counts, [&](const Tensor& all) {
      below_.search(in_rows(all), shares_one_row ? sorted : call.stacked(sorted),
                    in_rows(call.stacked(values)), right);
    });
  }

  void matmul(const Tensor& out, const Tensor& left, const Geometry& a, const Tensor& right,
              const Geometry& b) override {
    const Call call({out}, {left, right});
    if (out.numel() == 0) return;
    call.fill(out, [&](const Tensor& all) {
      multiply(below_, all, call(alias(left, Geometry(a))), call(alias(right, Geometry(b))));
    });
  }

  std::optional<int64_t> index_offsets(const Tensor& offsets, const Tensor& index, int64_t size,
                                       int64_t stride) override {
    const Call call({offsets}, {index});
    std::optional<int64_t> bad;
    call.fill(offsets, [&](const Tensor& all) {
      bad = below_.index_offsets(all, call(index), size, stride);
    });
    if (!bad || call.depth() == 0) return bad;
    // The error belongs to one lane, which a loop will come to.
    for (const Ref<Level>& level : call.levels()) level->narrow();
    return index_offsets(offsets, index, size, stride);
  }

  Tensor mask_offsets(const Tensor& mask, IntList strides) override {
    if (has_lanes(mask.untyped_storage()) && mask.numel() > 0 && device() != kMeta) {
      const Tensor count = rushlight::allocate("vmap", *this, IntList(), int64);
      reduce(Reduction::Sum, count, mask, DimSet::all(), 1);
      std::ignore = read(count);
    }
    const Call call({}, {mask});
    Dims all_strides(call.depth());
    all_strides.append(strides.begin(), strides.end());
    const Tensor offsets = below_.mask_offsets(call(mask), all_strides);
    Dims sizes = call(mask).shape().first(call.depth()).copy();
    sizes.push_back(offsets.numel() / call.lanes());
    return call.fold(alias(offsets, {sizes, contiguous_strides(sizes), offsets.storage_offset()}));
  }

  void gather(const Tensor& out, const Tensor& frame, const Tensor& offsets) override {
    const Call call({out}, {frame, offsets});
    below_.gather(call(out), call(frame), unexpanded(call.aligned(offsets, frame.dim())));
  }

  void scatter(const Tensor& frame, const Tensor& offsets, const Tensor& values,
               std::optional<Reduction> combine) override {
    const Call call({frame}, {offsets, values}, Writes::Some);
    below_.scatter(call(frame), unexpanded(call.aligned(offsets, frame.dim())),
                   call.aligned(values, frame.dim()), combine);
  }

  bool gather_along(const Tensor& out, const Tensor& input, int64_t dim,
                    const Tensor& index) override {
    const Call call({out}, {input, index});
    return below_.gather_along(call(out), call(input), dim + call.depth(),
                               unexpanded(call.aligned(index, out.dim())));
  }

  bool scatter_along(const Tensor& target, int64_t dim, const Tensor& index, const Tensor& values,
                     std::optional<Reduction> combine) override {
    const Call call({target}, {index, values}, Writes::Some);
    return below_.scatter_along(call(target), dim + call.depth(),
                                unexpanded(call.aligned(index, target.dim())), call(values),
                                combine);
  }

  RandomStream& random_stream() override { return drawing_from(below_.random_stream()); }
  RandomStream& drawing_from(RandomStream& stream) override {
    // An op keeps one no longer than it runs, and uses at most two.
    constexpr size_t kMostKept = 64;
    thread_local std::map<RandomStream*, std::unique_ptr<RandomStream>> streams;
    if (streams.size() > kMostKept && !streams.contains(&stream)) streams.clear();
    std::unique_ptr<RandomStream>& found = streams[&stream];
    if (!found) found = make_stream(stream);
    return *found;
  }
  [[nodiscard]] const FusedKernels& fused() const override { return fused_; }
  [[nodiscard]] const Routines* routines() const override {
    return below_.routines() != nullptr ? &batch::routines() : nullptr;
  }

 private:
  // An operand that has no lanes broadcasts over them as it is. `held` keeps any other alive.
  static Operand broadcast(const Call& call, const Operand& input, int64_t rank, Tensor& held) {
    if (!input.is_tensor() || !has_lanes(input.tensor().untyped_storage())) return input;
    held = call.aligned(input.tensor(), rank);
    return held;
  }

  // A tensor whose first element is that of `input` in every lane that is left.
  [[nodiscard]] Tensor agreed(const Tensor& input) const {
    const Tensor element = alias(input, {{}, {}, input.storage_offset()});
    if (const Call call({}, {element}); call.depth() > 0 && device() != kMeta)
      narrow_where_lanes_differ(call, element);
    return with_lanes_first(element, {}, 0);
  }

  Backend& below_;
  FusedKernels fused_;
};

}  // namespace

Call::Call(TensorList outputs, TensorList inputs, Writes writes, Levels levels)
    : levels_(std::move(levels)) {
  for (const TensorList operands : {inputs, outputs}) {
    for (const Tensor& operand : operands) {
      if (operand.defined()) gather_levels(operand, levels_);
    }
  }
  for (const Tensor& out : outputs) {
    if (out.defined()) confine_levels(out.untyped_storage(), levels_);
  }
  for (const Tensor& out : outputs) {
    if (!out.defined()) continue;
    const auto is_read = [&out](const Tensor& input) {
      return input.defined() && input.impl().storage == out.impl().storage;
    };
    widen(out, levels_,
          writes == Writes::Some || !fills_storage(out) || std::ranges::any_of(inputs, is_read));
  }
}

int64_t Call::lanes() const {
  int64_t count = 1;
  for (const Ref<Level>& level : levels_) count *= level->count;
  return count;
}

Tensor Call::merge_leading(const Tensor& contiguous) const {
  Dims sizes = contiguous.shape().after(depth()).copy();
  sizes[0] *= lanes();
  return alias(contiguous, {sizes, contiguous_strides(sizes), contiguous.storage_offset()});
}

Tensor Call::stacked(const Tensor& input) const {
  return merge_leading(contiguous_as((*this)(input), input.dtype()));
}

Tensor Call::fold(Tensor result) const {
  mark_born_inside(result.untyped_storage());
  for (const Ref<Level>& level : levels_) result = rows_as_lanes(result, level);
  return result;
}

}  // namespace batch

Backend& batching_backend(Backend& below) {
  if (below.batching == nullptr) {
    static std::mutex mutex;
    const std::scoped_lock lock(mutex);
    if (below.batching == nullptr) below.batching = new batch::BatchingBackend(below);
  }
  return *below.batching;
}

}  // namespace rushlight
