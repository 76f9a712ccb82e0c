// Element types and the rules that combine them.
#pragma once

#include <rushlight/float8.h>
#include <rushlight/half.h>

#include <array>
#include <complex>
#include <concepts>
#include <cstdint>
#include <string_view>

#pragma GCC visibility push(default)
namespace rushlight {

// X(enumerator, C++ type, name, kind, prefix of the typed constructor)
#define RUSHLIGHT_DTYPES(X)                                                      \
  X(Bool, bool, "bool", Bool, "Bool")                                            \
  X(UInt8, uint8_t, "uint8", Integer, "Byte")                                    \
  X(Int8, int8_t, "int8", Integer, "Char")                                       \
  X(Int16, int16_t, "int16", Integer, "Short")                                   \
  X(Int32, int32_t, "int32", Integer, "Int")                                     \
  X(Int64, int64_t, "int64", Integer, "Long")                                    \
  X(UInt16, uint16_t, "uint16", Integer, "UInt16")                               \
  X(UInt32, uint32_t, "uint32", Integer, "UInt32")                               \
  X(UInt64, uint64_t, "uint64", Integer, "UInt64")                               \
  X(Float16, Half, "float16", Float, "Half")                                     \
  X(BFloat16, BFloat16, "bfloat16", Float, "BFloat16")                           \
  X(Float32, float, "float32", Float, "Float")                                   \
  X(Float64, double, "float64", Float, "Double")                                 \
  X(Complex32, ComplexHalf, "complex32", Complex, "ComplexHalf")                 \
  X(Complex64, std::complex<float>, "complex64", Complex, "ComplexFloat")        \
  X(Complex128, std::complex<double>, "complex128", Complex, "ComplexDouble")    \
  X(Float8E4M3FN, Float8E4M3FN, "float8_e4m3fn", Float, "Float8_e4m3fn")         \
  X(Float8E5M2, Float8E5M2, "float8_e5m2", Float, "Float8_e5m2")                 \
  X(Float8E4M3FNUZ, Float8E4M3FNUZ, "float8_e4m3fnuz", Float, "Float8_e4m3fnuz") \
  X(Float8E5M2FNUZ, Float8E5M2FNUZ, "float8_e5m2fnuz", Float, "Float8_e5m2fnuz") \
  X(Float8E8M0FNU, Float8E8M0FNU, "float8_e8m0fnu", Float, "Float8_e8m0fnu")

// Integers that stand for real numbers; see quantization.h. They are stored, never computed with.
#define RUSHLIGHT_QUANTIZED_DTYPES(X)               \
  X(QUInt8, uint8_t, "quint8", Quantized, "QUInt8") \
  X(QInt8, int8_t, "qint8", Quantized, "QInt8")     \
  X(QInt32, int32_t, "qint32", Quantized, "QInt32") \
  X(QUInt4x2, uint8_t, "quint4x2", Quantized, "QUInt4x2")

enum class DType : uint8_t {
#define RUSHLIGHT_ENUMERATOR(id, ...) id,
  RUSHLIGHT_DTYPES(RUSHLIGHT_ENUMERATOR) RUSHLIGHT_QUANTIZED_DTYPES(RUSHLIGHT_ENUMERATOR)
#undef RUSHLIGHT_ENUMERATOR
};

/// Families of dtypes, in the order in which they promote.
enum class Kind : uint8_t { Quantized, Bool, Integer, Float, Complex };

struct DTypeInfo {
  std::string_view name;
  std::string_view constructor_prefix;
  int64_t size;
  Kind kind;
};

inline constexpr std::array kDTypes{
#define RUSHLIGHT_INFO(id, type, name, kind, prefix) \
  DTypeInfo{name, prefix, sizeof(type), Kind::kind},
    RUSHLIGHT_DTYPES(RUSHLIGHT_INFO) RUSHLIGHT_QUANTIZED_DTYPES(RUSHLIGHT_INFO)
#undef RUSHLIGHT_INFO
};

template <class T>
struct DTypeOf;
#define RUSHLIGHT_DTYPE_OF(id, type, ...)     \
  template <>                                 \
  struct DTypeOf<type> {                      \
    static constexpr DType value = DType::id; \
  };
RUSHLIGHT_DTYPES(RUSHLIGHT_DTYPE_OF)
#undef RUSHLIGHT_DTYPE_OF

// `long` and `long long` are two types, of which int64_t is one.
template <std::integral T>
  requires(sizeof(T) == 8)
struct DTypeOf<T> : DTypeOf<std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>> {};

/// The dtype whose elements are the C++ type T.
template <class T>
inline constexpr DType dtype_of = DTypeOf<T>::value;

inline constexpr DType bool_ = DType::Bool;
inline constexpr DType uint8 = DType::UInt8;
inline constexpr DType int8 = DType::Int8;
inline constexpr DType int16 = DType::Int16;
inline constexpr DType int32 = DType::Int32;
inline constexpr DType int64 = DType::Int64;
inline constexpr DType uint16 = DType::UInt16;
inline constexpr DType uint32 = DType::UInt32;
inline constexpr DType uint64 = DType::UInt64;
inline constexpr DType float16 = DType::Float16;
inline constexpr DType bfloat16 = DType::BFloat16;
inline constexpr DType float32 = DType::Float32;
inline constexpr DType float64 = DType::Float64;
inline constexpr DType complex32 = DType::Complex32;
inline constexpr DType complex64 = DType::Complex64;
inline constexpr DType complex128 = DType::Complex128;
inline constexpr DType float8_e4m3fn = DType::Float8E4M3FN;
inline constexpr DType float8_e5m2 = DType::Float8E5M2;
inline constexpr DType float8_e4m3fnuz = DType::Float8E4M3FNUZ;
inline constexpr DType float8_e5m2fnuz = DType::Float8E5M2FNUZ;
inline constexpr DType float8_e8m0fnu = DType::Float8E8M0FNU;
inline constexpr DType quint8 = DType::QUInt8;
inline constexpr DType qint8 = DType::QInt8;
inline constexpr DType qint32 = DType::QInt32;
inline constexpr DType quint4x2 = DType::QUInt4x2;

// PyTorch's aliases. Here and on Tensor, a name that is a C++ keyword ends in an underscore.
inline constexpr DType short_ = int16;
inline constexpr DType int_ = int32;
inline constexpr DType long_ = int64;
inline constexpr DType half = float16;
inline constexpr DType float_ = float32;
inline constexpr DType double_ = float64;
inline constexpr DType chalf = complex32;
inline constexpr DType cfloat = complex64;
inline constexpr DType cdouble = complex128;

constexpr const DTypeInfo& info(DType dtype) { return kDTypes[static_cast<size_t>(dtype)]; }
constexpr int64_t element_size(DType dtype) { return info(dtype).size; }
constexpr Kind kind_of(DType dtype) { return info(dtype).kind; }
constexpr bool is_floating_point(DType dtype) { return kind_of(dtype) == Kind::Float; }
constexpr bool is_float8(DType dtype) { return is_floating_point(dtype) && info(dtype).size == 1; }
constexpr bool is_complex(DType dtype) { return kind_of(dtype) == Kind::Complex; }
constexpr bool is_quantized(DType dtype) { return kind_of(dtype) == Kind::Quantized; }
constexpr bool is_unsigned(DType dtype) {
  return dtype == uint8 || dtype == uint16 || dtype == uint32 || dtype == uint64;
}
/// Floating-point or complex: the dtypes that can have gradients.
constexpr bool is_inexact(DType dtype) { return kind_of(dtype) >= Kind::Float; }
/// Whether a result of one dtype may be written to another without dropping to a lower kind.
constexpr bool can_cast(DType from, DType to) { return kind_of(from) <= kind_of(to); }

/// The smallest dtype that holds the values of both. Throws for uint64 with a signed integer, and
/// for an 8-bit float with any other dtype.
DType promote_types(DType a, DType b);

/// The dtype of tensors made from floating-point numbers: float32 at first.
DType get_default_dtype();
void set_default_dtype(DType dtype);

}  // namespace rushlight
#pragma GCC visibility pop
