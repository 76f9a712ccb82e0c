// Making complex tensors, and taking them apart.
#include <numbers>

#include "ops/pointwise/pointwise.h"
#include "ops/support/blocks.h"
#include "ops/table.h"

namespace rushlight {
namespace {

Tensor retyped_view(const Tensor& input, Geometry&& geometry, DType dtype) {
  Tensor result = make_view(input, std::move(geometry));
  result.impl().dtype = dtype;
  return result;
}

void check_parts(const char* op, const Tensor& first, const Tensor& second) {
  if (real_dtype(complex_dtype(first.dtype())) != first.dtype() ||
      second.dtype() != first.dtype()) {
    fail(op,
         ": Expected both inputs to be float16, float32 or float64 tensors of one dtype, but they "
         "are ",
         first.dtype(), " and ", second.dtype(), "; convert them with to()");
  }
}

template <Tensor (*kMake)(const Tensor&, const Tensor&)>
Tensor with_exact_out(const Tensor& first, const Tensor& second, Into into) {
  return compose("complex", first, into, [&](const Operand& /*first*/) {
    Tensor result = kMake(first, second);
    if (into.target() != nullptr && into.target()->dtype() != result.dtype())
      fail("complex: out= must be ", result.dtype(), " for ", first.dtype(), " parts, not ",
           into.target()->dtype());
    return result;
  });
}

}  // namespace

Tensor view_as_real(const Tensor& input) {
  if (!input.is_complex())
    fail("view_as_real: is only supported for complex tensors, not ", input.dtype());
  Geometry geometry = input.geometry();
  for (int64_t& stride : geometry.strides) stride *= 2;
  geometry.offset *= 2;
  geometry.sizes.push_back(2);
  geometry.strides.push_back(1);
  return derive(retyped_view(input, std::move(geometry), real_dtype(input.dtype())), input,
                "ViewAsRealBackward0",
                [](const Tensor& grad) { return view_as_complex(grad.clone(contiguous_format)); });
}

Tensor view_as_complex(const Tensor& input) {
  if (real_dtype(complex_dtype(input.dtype())) != input.dtype())
    fail("view_as_complex: needs a float16, float32 or float64 tensor, not ", input.dtype());
  Geometry geometry = input.geometry();
  if (input.dim() == 0 || geometry.sizes.back() != 2)
    fail("view_as_complex: the tensor must have a last dimension of size 2, but its shape is ",
         input.shape());
  bool fits = geometry.strides.back() == 1 && geometry.offset % 2 == 0;
  geometry.sizes.pop_back();
  geometry.strides.pop_back();
  for (size_t dim = 0; dim < geometry.sizes.size(); ++dim) {
    fits = fits && (geometry.strides[dim] % 2 == 0 || geometry.sizes[dim] == 1);
    geometry.strides[dim] /= 2;
  }
  geometry.offset /= 2;
  if (!fits && input.numel() > 0) {
    fail(
        "view_as_complex: the last stride must be 1, and the other strides and the offset even, "
        "but they are ",
        input.stride(), " and ", input.storage_offset(), "; clone() it in contiguous_format first");
  }
  return derive(retyped_view(input, std::move(geometry), complex_dtype(input.dtype())), input,
                "ViewAsComplexBackward0", [](const Tensor& grad) { return view_as_real(grad); });
}

Tensor real(const Tensor& input) {
  return input.is_complex() ? view_as_real(input).index({Ellipsis, 0}) : input;
}

Tensor imag(const Tensor& input) {
  if (!input.is_complex())
    fail("imag: is not implemented for ", input.dtype(), " tensors, which have no imaginary part");
  return view_as_real(input).index({Ellipsis, 1});
}

Tensor complex(const Tensor& real, const Tensor& imag) {
  check_parts("complex", real, imag);
  Dims shape = real.geometry().sizes;
  if (!broadcast_into(shape, imag.shape())) fail_broadcast("complex", real.shape(), imag.shape());
  check_same_device("complex", backend_of(real), imag);
  const std::array parts{expand(real, shape), expand(imag, shape)};
  const SmallVector<Dims, 3> votes{parts[0].geometry().strides, parts[1].geometry().strides};
  Tensor result = allocate("complex", backend_of(real), {shape, strides_following(shape, votes)},
                           complex_dtype(real.dtype()));
  backend_of(real).copy(rushlight::real(result), parts[0]);
  backend_of(real).copy(rushlight::imag(result), parts[1]);
  if (!should_record(real, imag)) return result;
  attach(result, make_node("ComplexBackward0", edges_of(parts[0], parts[1]), [](Backward& pass) {
           if (pass.needs(0)) pass.give(0, rushlight::real(pass.grad()));
           if (pass.needs(1)) pass.give(1, rushlight::imag(pass.grad()));
         }));
  return result;
}

Tensor polar(const Tensor& abs, const Tensor& angle) {
  check_parts("polar", abs, angle);
  const auto values = [](const Tensor& size, const Tensor& turn) {
    return complex(size * cos(turn), size * sin(turn));
  };
  return abs.shape() == angle.shape() ? Blocks(abs).map(values, abs, angle) : values(abs, angle);
}

Tensor angle(const Tensor& input, Into into) {
  if (input.is_complex()) return atan2(imag(input), real(input), into);
  static constexpr Pointwise op{
      "angle", scalar::id<scalar::RealAngle>, Promotion::ToFloat, "AngleBackward0", {kFlat}};
  return apply(op, {input}, into);
}

Tensor adjoint(const Tensor& input) { return conj(input.mT()); }

Tensor Tensor::real() const { return rushlight::real(*this); }
Tensor Tensor::imag() const { return rushlight::imag(*this); }
Tensor Tensor::mH() const { return adjoint(*this); }

Tensor Tensor::H() const {
  if (dim() > 2)
    fail("H: needs a matrix, but the shape is ", shape(), "; use mH for a stack of them");
  return adjoint(*this);
}

void register_complex(OpTable& table) {
  table.add("complex(real, imag)", with_exact_out<complex>, kFactory,
            "Complex numbers from their parts.");
  table.add("polar(abs, angle)", with_exact_out<polar>, kFactory | kFloatOnCpu,
            "Complex numbers from their sizes and angles.");
  table.add("view_as_real(input)", view_as_real, kFunction,
            "A view with a last dimension that holds the real and imaginary parts.");
  table.add("view_as_complex(input)", view_as_complex, kFunction | kFloatOnCpu,
            "A view that reads a last dimension of size 2 as complex numbers.");
  table.add("real(input)", real, kFunction, "A view of the real parts.");
  table.add("imag(input)", imag, kFunction, "A view of the imaginary parts.");
}

}  // namespace rushlight
