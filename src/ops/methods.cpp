// Methods of Tensor that only forward to the function of the same name.
#include <rushlight/autograd.h>
#include <rushlight/hooks.h>
#include <rushlight/indexing.h>
#include <rushlight/matrices.h>
#include <rushlight/random.h>
#include <rushlight/shapes.h>
#include <rushlight/sorting.h>
#include <rushlight/special.h>
#include <rushlight/statistics.h>

namespace rushlight {

#define RUSHLIGHT_METHODS(name, doc)                             \
  Tensor Tensor::name() const { return rushlight::name(*this); } \
  Tensor Tensor::name##_() const { return rushlight::name(*this, Into::self(*this)); }
RUSHLIGHT_UNARY_OPS(RUSHLIGHT_METHODS)
#undef RUSHLIGHT_METHODS

#define RUSHLIGHT_METHODS(name, doc)                                                        \
  Tensor Tensor::name(const Operand& other) const { return rushlight::name(*this, other); } \
  Tensor Tensor::name##_(const Operand& other) const {                                      \
    return rushlight::name(*this, other, Into::self(*this));                                \
  }
RUSHLIGHT_BINARY_OPS(RUSHLIGHT_METHODS)
#undef RUSHLIGHT_METHODS

Tensor Tensor::narrow(int64_t dim, int64_t start, int64_t length) const {
  return rushlight::narrow(*this, dim, start, length);
}
Tensor Tensor::select(int64_t dim, int64_t index) const {
  return rushlight::select(*this, dim, index);
}
std::vector<Tensor> Tensor::unbind(int64_t dim) const { return rushlight::unbind(*this, dim); }
Tensor Tensor::movedim(IntList source, IntList destination) const {
  return rushlight::movedim(*this, source, destination);
}
Tensor Tensor::unflatten(int64_t dim, IntList sizes) const {
  return rushlight::unflatten(*this, dim, sizes);
}
Tensor Tensor::unfold(int64_t dim, int64_t size, int64_t step) const {
  return rushlight::unfold(*this, dim, size, step);
}
Tensor Tensor::flip(IntList dims) const { return rushlight::flip(*this, dims); }
Tensor Tensor::roll(IntList shifts, IntList dims) const {
  return rushlight::roll(*this, shifts, dims);
}
Tensor Tensor::diagonal(int64_t offset, int64_t dim1, int64_t dim2) const {
  return rushlight::diagonal(*this, offset, dim1, dim2);
}
Tensor Tensor::tril(int64_t diagonal) const { return rushlight::tril(*this, diagonal); }
Tensor Tensor::triu(int64_t diagonal) const { return rushlight::triu(*this, diagonal); }
Tensor Tensor::slice(int64_t dim, std::optional<int64_t> start, std::optional<int64_t> stop,
                     int64_t step) const {
  return rushlight::slice(*this, dim, start, stop, step);
}
Tensor Tensor::gather(int64_t dim, const Tensor& index) const {
  return rushlight::gather(*this, dim, index);
}
Tensor Tensor::scatter(int64_t dim, const Tensor& index, const Operand& src) const {
  return rushlight::scatter(*this, dim, index, src);
}
Tensor Tensor::scatter_(int64_t dim, const Tensor& index, const Operand& src) const {
  return rushlight::scatter(*this, dim, index, src, Into::self(*this));
}
Tensor Tensor::scatter_add_(int64_t dim, const Tensor& index, const Tensor& src) const {
  return rushlight::scatter_add(*this, dim, index, src, Into::self(*this));
}
Tensor Tensor::index_select(int64_t dim, const Tensor& index) const {
  return rushlight::index_select(*this, dim, index);
}
Tensor Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                          const Scalar& alpha) const {
  return rushlight::index_add(*this, dim, index, source, alpha, Into::self(*this));
}
Tensor Tensor::masked_fill(const Tensor& mask, const Operand& value) const {
  return rushlight::masked_fill(*this, mask, value);
}
Tensor Tensor::masked_fill_(const Tensor& mask, const Operand& value) const {
  return rushlight::masked_fill(*this, mask, value, Into::self(*this));
}
Tensor Tensor::masked_select(const Tensor& mask) const {
  return rushlight::masked_select(*this, mask);
}
Tensor Tensor::nonzero() const { return rushlight::nonzero(*this); }
Tensor Tensor::addcmul_(const Tensor& tensor1, const Tensor& tensor2, const Scalar& value) const {
  return rushlight::addcmul(*this, tensor1, tensor2, value, Into::self(*this));
}
Tensor Tensor::addcdiv_(const Tensor& tensor1, const Tensor& tensor2, const Scalar& value) const {
  return rushlight::addcdiv(*this, tensor1, tensor2, value, Into::self(*this));
}
Tensor Tensor::lerp_(const Tensor& end, const Operand& weight) const {
  return rushlight::lerp(*this, end, weight, Into::self(*this));
}
Tensor Tensor::bmm(const Tensor& other) const { return rushlight::bmm(*this, other); }
Tensor Tensor::prod(DimList dim, bool keepdim, std::optional<DType> dtype) const {
  return rushlight::prod(*this, dim, keepdim, dtype);
}
Tensor Tensor::amax(DimList dim, bool keepdim) const {
  return rushlight::amax(*this, dim, keepdim);
}
Tensor Tensor::amin(DimList dim, bool keepdim) const {
  return rushlight::amin(*this, dim, keepdim);
}
Tensor Tensor::var(DimList dim, double correction, bool keepdim) const {
  return rushlight::var(*this, dim, correction, keepdim);
}
Tensor Tensor::std(DimList dim, double correction, bool keepdim) const {
  return rushlight::std_(*this, dim, correction, keepdim);
}
Tensor Tensor::norm(double p, DimList dim, bool keepdim) const {
  return rushlight::norm(*this, p, dim, keepdim);
}
Tensor Tensor::cumsum(int64_t dim, std::optional<DType> dtype) const {
  return rushlight::cumsum(*this, dim, dtype);
}
Tensor Tensor::cumprod(int64_t dim, std::optional<DType> dtype) const {
  return rushlight::cumprod(*this, dim, dtype);
}
Tensor Tensor::softmax(int64_t dim, std::optional<DType> dtype) const {
  return rushlight::softmax(*this, dim, dtype);
}
Tensor Tensor::log_softmax(int64_t dim, std::optional<DType> dtype) const {
  return rushlight::log_softmax(*this, dim, dtype);
}
Tensor Tensor::logsumexp(IntList dim, bool keepdim) const {
  return rushlight::logsumexp(*this, dim, keepdim);
}
ValuesIndices Tensor::sort(int64_t dim, bool descending) const {
  return rushlight::sort(*this, dim, descending);
}
Tensor Tensor::argsort(int64_t dim, bool descending) const {
  return rushlight::argsort(*this, dim, descending);
}
ValuesIndices Tensor::topk(int64_t k, int64_t dim, bool largest) const {
  return rushlight::topk(*this, k, dim, largest);
}
Tensor Tensor::uniform_(double from, double to, const Generator* generator) const {
  return rushlight::uniform_(*this, from, to, generator);
}
Tensor Tensor::normal_(double mean, double std, const Generator* generator) const {
  return rushlight::normal_(*this, mean, std, generator);
}
Tensor Tensor::bernoulli_(const Operand& p, const Generator* generator) const {
  return rushlight::bernoulli_(*this, p, generator);
}
Tensor Tensor::detach_() const { return rushlight::detach_(*this); }
HookHandle Tensor::register_hook(std::function<Tensor(const Tensor& grad)> hook) const {
  return rushlight::register_hook(*this, std::move(hook));
}

}  // namespace rushlight
