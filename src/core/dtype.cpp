#include <atomic>

#include "core/elements.h"
#include "core/fail.h"

namespace rushlight {
namespace {
std::atomic<DType> default_dtype{float32};
}

DType promote_types(DType a, DType b) {
  if (a == b) return a;
  if (is_quantized(a) || is_quantized(b)) fail_quantized(is_quantized(a) ? a : b);
  if (is_float8(a) || is_float8(b))
    fail("Promotion for Float8 Types is refused, as of ", a, " with ", b, "; convert with to()");
  if (kind_of(a) < kind_of(b)) std::swap(a, b);
  if (is_complex(a) && is_inexact(b))
    return complex_dtype(promote_types(real_dtype(a), real_dtype(b)));
  if (kind_of(a) != kind_of(b)) return a;
  if (is_floating_point(a) || is_unsigned(a) == is_unsigned(b)) {
    if (element_size(a) == element_size(b)) return float32;  // float16 with bfloat16
    return element_size(a) > element_size(b) ? a : b;
  }
  if (is_unsigned(b)) std::swap(a, b);
  if (a == uint64)
    fail("Promotion of uint64 with ", b,
         " is not supported, as no integer holds both; convert one with to()");
  constexpr std::array kSignedAbove{int16, int32, int64};
  return promote_types(kSignedAbove[element_size(a) / 2], b);
}

void fail_quantized(DType dtype) {
  fail<NotImplementedError>("this op is not defined for ", dtype,
                            ", which is quantized; call dequantize() first, and "
                            "quantize_per_tensor() to make such a tensor");
}

DType get_default_dtype() { return default_dtype.load(std::memory_order_relaxed); }

void set_default_dtype(DType dtype) {
  if (!is_floating_point(dtype) || is_float8(dtype)) {
    fail<TypeError>("set_default_dtype: the default must be a floating-point dtype of 16 bits or ",
                    "more, not ", dtype);
  }
  default_dtype.store(dtype, std::memory_order_relaxed);
}

DType default_dtype_of(Kind kind) {
  if (kind == Kind::Bool) return bool_;
  if (kind == Kind::Integer) return int64;
  return kind == Kind::Float ? get_default_dtype() : complex_dtype(get_default_dtype());
}

}  // namespace rushlight
