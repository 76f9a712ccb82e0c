// Tensor: a shared handle to a strided view of a Storage.
//
//   Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
//   Tensor y = (2 * x + 1).matmul(x.t()).softmax(-1);
//   float first = y[0][0].item<float>();
#pragma once

#include <rushlight/detail/tensor_impl.h>
#include <rushlight/device.h>
#include <rushlight/dtype.h>
#include <rushlight/pointwise_list.h>
#include <rushlight/scalar.h>
#include <rushlight/shape.h>

#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace rushlight {

class Generator;
class GradFn;
class HookHandle;
class Index;
class Subscripted;
class Tensor;
class TensorIterator;
struct ValuesIndices;

/// What a new tensor is like, written with designators: `zeros({2, 3}, {.dtype = int32})`.
struct TensorOptions {
  std::optional<DType> dtype{};
  std::optional<Device> device{};
  bool requires_grad = false;
};

/// A borrowed argument that is either a tensor or a plain number.
class Operand {
 public:
  Operand() = default;
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  template <std::convertible_to<Scalar> T>
  Operand(T number) : scalar_(number) {}

  [[nodiscard]] bool is_tensor() const { return tensor_ != nullptr; }
  [[nodiscard]] const Tensor& tensor() const { return *tensor_; }
  [[nodiscard]] const Scalar& scalar() const { return scalar_; }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar scalar_;
};

/// How `div` rounds: not at all, toward zero, or down.
enum class Rounding : uint8_t { None, Trunc, Floor };

/// Python's `None`: an argument that is left out, the open end of a Slice, or a new axis.
inline constexpr std::nullopt_t None = std::nullopt;

/// Copying a Tensor copies the handle, and `const` applies to the handle, not to the elements.
/// Most methods forward to the function of the same name, which is where they are documented.
/// A method that ends in an underscore works in place and returns the tensor, except for the casts
/// that are named after keywords, such as `float_`.
class Tensor {
 public:
  /// An undefined tensor. It stands for no tensor at all, and computing with it throws.
  Tensor() = default;
  explicit Tensor(Ref<TensorImpl> impl) : impl_(std::move(impl)) {}
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  /// Assignment rebinds the handle. To write to the elements, use `copy_` or a subscript.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;

  [[nodiscard]] bool defined() const { return static_cast<bool>(impl_); }
  /// Whether both are handles to one tensor: Python's `is`.
  [[nodiscard]] bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
  TensorImpl& impl() const {
    if (!impl_) [[unlikely]]
      fail_undefined();
    return *impl_;
  }
  Ref<TensorImpl>& handle() { return impl_; }

  // Attributes

  /// Borrowed from the tensor, unless that is a temporary.
  IntList shape() const& { return impl().geometry.sizes; }
  Size shape() const&& { return shape(); }
  Size size() const { return shape(); }
  Size sizes() const { return shape(); }
  int64_t size(int64_t dim) const { return shape()[axis_for("size", dim)]; }
  int64_t dim() const { return shape().rank(); }
  int64_t ndim() const { return dim(); }
  int64_t numel() const { return impl().numel; }
  DType dtype() const { return impl().dtype; }
  Device device() const { return untyped_storage().device(); }
  /// The dtype and the device, for making a tensor to go with this one.
  TensorOptions options() const { return {dtype(), device()}; }
  bool is_cpu() const { return device().type == DeviceType::Cpu; }
  bool is_cuda() const { return device().type == DeviceType::Cuda; }
  bool is_meta() const { return device().type == DeviceType::Meta; }
  bool is_floating_point() const { return rushlight::is_floating_point(dtype()); }
  bool is_quantized() const { return rushlight::is_quantized(dtype()); }
  bool is_complex() const { return rushlight::is_complex(dtype()); }

  // Memory

  const Geometry& geometry() const { return impl().geometry; }
  IntList stride() const& { return geometry().strides; }
  Size stride() const&& { return stride(); }
  Size strides() const { return stride(); }
  int64_t stride(int64_t dim) const { return stride()[axis_for("stride", dim)]; }
  int64_t storage_offset() const { return geometry().offset; }
  int64_t element_size() const { return rushlight::element_size(dtype()); }
  Storage& untyped_storage() const { return *impl().storage; }
  Storage& storage() const { return untyped_storage(); }
  std::byte* data_ptr() const {
    return untyped_storage().data_ptr() + (storage_offset() * element_size());
  }
  /// The first element, in the memory of the tensor's device. The others lie `stride()` apart, so
  /// call `contiguous()` first to read them in order. Throws unless T matches the dtype.
  template <class T>
  T* data_ptr() const {
    constexpr DType kWanted = dtype_of<std::remove_const_t<T>>;
    if (dtype() != kWanted) [[unlikely]]
      fail_element_type(kWanted);
    return reinterpret_cast<T*>(data_ptr());
  }
  bool is_contiguous() const { return impl().contiguous; }
  bool is_contiguous(MemoryFormat format) const;
  /// The tensor itself if it has this layout, and otherwise a copy that has.
  Tensor contiguous(MemoryFormat format = contiguous_format) const;
  Tensor clone(MemoryFormat format = preserve_format) const;
  Tensor copy(MemoryFormat format = preserve_format) const { return clone(format); }
  /// Overwrites the elements with those of `source`, broadcast and cast.
  Tensor copy_(const Tensor& source) const;
  /// Sets every element to a number, or to the value of a 0-d tensor.
  Tensor fill_(const Operand& value) const;
  Tensor zero_() const;

  // Conversion. Each returns the tensor itself if there is nothing to change.

  Tensor to(Device device, DType dtype, bool copy = false,
            MemoryFormat format = preserve_format) const;
  Tensor to(DType dtype) const { return dtype == this->dtype() ? *this : to(device(), dtype); }
  Tensor to(Device device) const { return to(device, dtype()); }
  Tensor to(std::string_view device) const { return to(Device::parse(device)); }
  Tensor cpu() const { return to(kCpu); }
  Tensor cuda() const { return to(kCuda); }
  Tensor type(DType dtype) const { return to(dtype); }
  Tensor type_as(const Tensor& other) const { return to(other.device(), other.dtype()); }
  /// A name such as "torch.FloatTensor".
  std::string type() const;
  Tensor half() const { return to(float16); }
  Tensor bfloat16() const { return to(DType::BFloat16); }
  [[nodiscard]] Tensor float_() const { return to(float32); }
  [[nodiscard]] Tensor double_() const { return to(float64); }
  Tensor byte() const { return to(uint8); }
  [[nodiscard]] Tensor short_() const { return to(int16); }
  [[nodiscard]] Tensor int_() const { return to(int32); }
  [[nodiscard]] Tensor long_() const { return to(int64); }
  [[nodiscard]] Tensor bool_() const { return to(DType::Bool); }

  /// The value of a tensor with one element.
  Scalar item() const;
  /// Throws if T is an integer type that cannot hold the value.
  template <class T>
  T item() const {
    const Scalar value = item();
    if constexpr (std::integral<T>) check_item(value, dtype_of<T>);
    return value.to<T>();
  }
  /// Whether that value is not zero. To ask if there is a tensor at all, use `defined()`.
  explicit operator bool() const { return !item().equals(0); }
  /// The elements in row-major order, cast to T.
  template <class T>
  std::vector<T> tolist() const {
    const Tensor flat = detach().to(kCpu, dtype_of<T>).contiguous();
    return {flat.data_ptr<T>(), flat.data_ptr<T>() + flat.numel()};
  }

  // views.h

  Tensor view(IntList shape) const;
  Tensor view(DType dtype) const;
  Tensor view_as(const Tensor& other) const { return view(other.shape()); }
  Tensor reshape(IntList shape) const;
  Tensor reshape_as(const Tensor& other) const { return reshape(other.shape()); }
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  Tensor as_strided(IntList size, IntList stride, std::optional<int64_t> storage_offset = {}) const;
  Tensor expand(IntList size) const;
  Tensor expand_as(const Tensor& other) const { return expand(other.shape()); }
  Tensor repeat(IntList repeats) const;
  Tensor permute(IntList dims) const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  Tensor t() const;
  /// The dimensions in reverse order.
  Tensor T() const;
  /// The last two dimensions swapped. H and mH also conjugate.
  Tensor mT() const;
  Tensor H() const;
  Tensor mH() const;
  Tensor real() const;
  Tensor imag() const;
  Tensor squeeze(DimList dim = {}) const;
  Tensor unsqueeze(int64_t dim) const;
  std::vector<Tensor> split(int64_t size, int64_t dim = 0) const;
  std::vector<Tensor> split(IntList sizes, int64_t dim = 0) const;
  std::vector<Tensor> split(std::initializer_list<int64_t> sizes, int64_t dim = 0) const {
    return split(IntList(sizes), dim);
  }
  std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;

  // shapes.h and matrices.h

  Tensor narrow(int64_t dim, int64_t start, int64_t length) const;
  Tensor select(int64_t dim, int64_t index) const;
  std::vector<Tensor> unbind(int64_t dim = 0) const;
  Tensor movedim(IntList source, IntList destination) const;
  Tensor unflatten(int64_t dim, IntList sizes) const;
  Tensor unfold(int64_t dim, int64_t size, int64_t step) const;
  Tensor flip(IntList dims) const;
  Tensor roll(IntList shifts, IntList dims = {}) const;
  Tensor diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const;
  Tensor tril(int64_t diagonal = 0) const;
  Tensor triu(int64_t diagonal = 0) const;

  // indexing.h and gather.h

  Subscripted operator[](const Index& index) const;
  Subscripted operator[](std::initializer_list<Index> indices) const;
  Tensor index(std::initializer_list<Index> indices) const;
  Tensor index_put_(std::initializer_list<Index> indices, const Operand& value) const;
  Tensor slice(int64_t dim, std::optional<int64_t> start, std::optional<int64_t> stop = {},
               int64_t step = 1) const;
  Tensor gather(int64_t dim, const Tensor& index) const;
  Tensor scatter(int64_t dim, const Tensor& index, const Operand& src) const;
  Tensor scatter_(int64_t dim, const Tensor& index, const Operand& src) const;
  Tensor scatter_add_(int64_t dim, const Tensor& index, const Tensor& src) const;
  Tensor index_select(int64_t dim, const Tensor& index) const;
  Tensor index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                    const Scalar& alpha = 1) const;
  Tensor masked_fill(const Tensor& mask, const Operand& value) const;
  Tensor masked_fill_(const Tensor& mask, const Operand& value) const;
  Tensor masked_select(const Tensor& mask) const;
  Tensor nonzero() const;
  /// `for (Tensor row : x)` walks the first dimension.
  TensorIterator begin() const;
  TensorIterator end() const;

  // pointwise.h. Each op in pointwise_list.h, such as `exp` or `mul`, is a method in both forms.

#define RUSHLIGHT_METHODS(name, doc) \
  Tensor name() const;               \
  Tensor name##_() const;
  RUSHLIGHT_UNARY_OPS(RUSHLIGHT_METHODS)
#undef RUSHLIGHT_METHODS
#define RUSHLIGHT_METHODS(name, doc)       \
  Tensor name(const Operand& other) const; \
  Tensor name##_(const Operand& other) const;
  RUSHLIGHT_BINARY_OPS(RUSHLIGHT_METHODS)
#undef RUSHLIGHT_METHODS
  Tensor add(const Operand& other, const Scalar& alpha = 1) const;
  Tensor add_(const Operand& other, const Scalar& alpha = 1) const;
  Tensor sub(const Operand& other, const Scalar& alpha = 1) const;
  Tensor sub_(const Operand& other, const Scalar& alpha = 1) const;
  Tensor div(const Operand& other, Rounding rounding = Rounding::None) const;
  Tensor div_(const Operand& other, Rounding rounding = Rounding::None) const;
  Tensor pow(const Operand& exponent) const;
  Tensor pow_(const Operand& exponent) const;
  Tensor clamp(const std::optional<Operand>& min, const std::optional<Operand>& max = {}) const;
  Tensor clamp_(const std::optional<Operand>& min, const std::optional<Operand>& max = {}) const;
  Tensor addcmul_(const Tensor& tensor1, const Tensor& tensor2, const Scalar& value = 1) const;
  Tensor addcdiv_(const Tensor& tensor1, const Tensor& tensor2, const Scalar& value = 1) const;
  Tensor lerp_(const Tensor& end, const Operand& weight) const;
  Tensor conj() const;
  bool equal(const Tensor& other) const;
  bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                bool equal_nan = false) const;

  // matmul.h

  Tensor matmul(const Tensor& other) const;
  Tensor mm(const Tensor& other) const;
  Tensor bmm(const Tensor& other) const;
  Tensor dot(const Tensor& other) const;

  // reductions.h

  Tensor sum(DimList dim = {}, bool keepdim = false, std::optional<DType> dtype = {}) const;
  Tensor mean(DimList dim = {}, bool keepdim = false, std::optional<DType> dtype = {}) const;
  Tensor prod(DimList dim = {}, bool keepdim = false, std::optional<DType> dtype = {}) const;
  Tensor amax(DimList dim = {}, bool keepdim = false) const;
  Tensor amin(DimList dim = {}, bool keepdim = false) const;
  Tensor all(DimList dim = {}, bool keepdim = false) const;
  Tensor any(DimList dim = {}, bool keepdim = false) const;
  Tensor max() const;
  Tensor min() const;
  Tensor max(const Tensor& other) const { return maximum(other); }
  Tensor min(const Tensor& other) const { return minimum(other); }
  void max(std::floating_point auto use_maximum_or_clamp) const = delete;
  void min(std::floating_point auto use_minimum_or_clamp) const = delete;
  ValuesIndices max(int64_t dim, bool keepdim = false) const;
  ValuesIndices min(int64_t dim, bool keepdim = false) const;
  Tensor argmax(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor argmin(std::optional<int64_t> dim = {}, bool keepdim = false) const;

  // statistics.h, special.h and sorting.h

  Tensor var(DimList dim = {}, double correction = 1, bool keepdim = false) const;
  Tensor std(DimList dim = {}, double correction = 1, bool keepdim = false) const;
  Tensor norm(double p = 2, DimList dim = {}, bool keepdim = false) const;
  Tensor cumsum(int64_t dim, std::optional<DType> dtype = {}) const;
  Tensor cumprod(int64_t dim, std::optional<DType> dtype = {}) const;
  Tensor softmax(int64_t dim, std::optional<DType> dtype = {}) const;
  Tensor log_softmax(int64_t dim, std::optional<DType> dtype = {}) const;
  Tensor logsumexp(IntList dim, bool keepdim = false) const;
  ValuesIndices sort(int64_t dim = -1, bool descending = false) const;
  Tensor argsort(int64_t dim = -1, bool descending = false) const;
  ValuesIndices topk(int64_t k, int64_t dim = -1, bool largest = true) const;

  // random.h

  Tensor uniform_(double from = 0, double to = 1, const Generator* generator = nullptr) const;
  Tensor normal_(double mean = 0, double std = 1, const Generator* generator = nullptr) const;
  Tensor bernoulli_(const Operand& p = 0.5, const Generator* generator = nullptr) const;

  // autograd.h and hooks.h

  bool requires_grad() const {
    return impl().requires_grad || (impl_->base && impl_->base->requires_grad);
  }
  /// Makes ops on this leaf record their history, so that backward can reach it.
  Tensor requires_grad_(bool requires_grad = true) const;
  /// The accumulated gradient, undefined until a backward pass reaches the tensor.
  Tensor grad() const;
  void set_grad(const Tensor& grad) const;
  GradFn grad_fn() const;
  bool is_leaf() const;
  /// Makes backward fill `grad()` although the tensor is not a leaf.
  void retain_grad() const;
  bool retains_grad() const;
  HookHandle register_hook(std::function<Tensor(const Tensor& grad)> hook) const;
  /// Adds this tensor's derivatives into the `grad()` of each leaf that it came from. `gradient`
  /// weights the elements, and may be left out if there is only one.
  void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = {},
                bool create_graph = false) const;
  /// The same memory without history. Autograd still notices writes through it.
  Tensor detach() const;
  Tensor detach_() const;
  /// The same memory without history. Autograd does not notice writes through it.
  Tensor data() const;
  /// Points the tensor at the memory of `data`. Graphs already built keep the old values.
  void set_data(const Tensor& data) const;

 private:
  size_t axis_for(const char* op, int64_t dim) const {
    const int64_t rank = this->dim();
    if (dim < -rank || dim >= rank) [[unlikely]]
      fail_axis(op, dim);
    return static_cast<size_t>(dim < 0 ? dim + rank : dim);
  }

  static void check_item(const Scalar& value, DType wanted);
  [[noreturn]] void fail_axis(const char* op, int64_t dim) const;
  [[noreturn]] static void fail_undefined();
  [[noreturn]] void fail_element_type(DType wanted) const;

  Ref<TensorImpl> impl_;
};

/// An argument that may be left out: as `{}`, as `None` or as an undefined tensor.
struct OptionalTensor : std::optional<Tensor> {
  OptionalTensor() = default;
  OptionalTensor(std::nullopt_t /*none*/) {}
  OptionalTensor(Tensor tensor) {
    if (tensor.defined()) emplace(std::move(tensor));
  }
  OptionalTensor(const std::optional<Tensor>& tensor) : OptionalTensor(tensor.value_or(Tensor())) {}
};

/// A borrowed list of tensors, written as `{a, b}` or a container.
class TensorList : public std::span<const Tensor> {
 public:
  using std::span<const Tensor>::span;
  TensorList(const std::initializer_list<Tensor>& tensors)
      : span(tensors.begin(), tensors.size()) {}
};

/// Where an element-wise op puts its result: by default, in a new tensor.
class Into {
 public:
  Into() = default;
  /// Python's `out=`: the target is resized to fit, and gradients are refused.
  static Into out(const Tensor& target) { return {&target, false}; }
  /// Python's `op_`: the target is the op's first operand.
  static Into self(const Tensor& target) { return {&target, true}; }

  [[nodiscard]] const Tensor* target() const { return target_; }
  [[nodiscard]] bool in_place() const { return in_place_; }

 private:
  Into(const Tensor* target, bool in_place) : target_(target), in_place_(in_place) {}

  const Tensor* target_ = nullptr;
  bool in_place_ = false;
};

inline int64_t numel(const Tensor& input) { return input.numel(); }
inline Tensor detach(const Tensor& input) { return input.detach(); }

template <class T>
constexpr bool is_tensor(const T& /*value*/) {
  return std::derived_from<T, Tensor>;
}

}  // namespace rushlight
#pragma GCC visibility pop
