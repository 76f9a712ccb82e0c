#include <rushlight/tensor.h>

#include "core/fail.h"
#include "core/tensors.h"

namespace rushlight {

OwnerHooks owner_hooks{};

void release(TensorImpl* impl) noexcept {
  if (impl->owner != nullptr) {
    owner_hooks.release(impl->owner);
  } else if (impl->refs.decrement()) {
    delete impl;
  }
}

bool Tensor::is_contiguous(MemoryFormat format) const {
  return format == contiguous_format ? is_contiguous() : is_in_format(geometry(), format);
}

std::string Tensor::type() const {
  const std::string place = is_cpu() ? "" : Device{device().type}.name() + ".";
  return join({"torch.", is_quantized() ? "quantized." : "", place,
               info(dtype()).constructor_prefix, "Tensor"});
}

Tensor Tensor::detach() const { return alias(*this); }

Tensor Tensor::data() const {
  Tensor result = alias(*this);
  result.impl().separate_version = Ref<SeparateVersion>::adopt(new SeparateVersion);
  return result;
}

void Tensor::fail_axis(const char* op, int64_t dim) const {
  if (shape().empty())
    fail<IndexError>(op, ": asked for dimension ", dim, ", but the tensor has no dimensions");
  fail_dim(op, dim, this->dim());
}

void Tensor::fail_undefined() {
  fail(
      "the tensor is undefined: it was default-constructed or moved from, or is a gradient not yet "
      "computed");
}

void Tensor::check_item(const Scalar& value, DType wanted) {
  if (!value.fits(wanted))
    fail("item: the value ", value, " cannot be converted to ", wanted, " without overflow");
}

void Tensor::fail_element_type(DType wanted) const {
  fail("data_ptr: asked for ", wanted, " elements, but the tensor holds ", dtype(),
       "; cast it with to()");
}

}  // namespace rushlight
