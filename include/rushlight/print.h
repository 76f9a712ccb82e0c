// Tensors as text, laid out as PyTorch prints them: `std::cout << x << x.shape()`.
#pragma once

#include <rushlight/tensor.h>

#include <iosfwd>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace rushlight {

struct PrintOptions {
  int64_t precision = 4;           ///< Digits after the point.
  int64_t threshold = 1000;        ///< A tensor with more elements is summarised.
  int64_t edgeitems = 3;           ///< How many a summary shows at each end of a dimension.
  int64_t linewidth = 80;          ///< The characters after which a row wraps.
  std::optional<bool> sci_mode{};  ///< Scientific notation; by default, the values decide.
};
/// Replaces the options of every thread: `set_printoptions({.precision = 2})`.
void set_printoptions(const PrintOptions& options);
PrintOptions get_printoptions();

/// `type_name` is the word before the opening parenthesis.
std::string to_string(const Tensor& tensor, std::string_view type_name = "tensor");

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);
std::ostream& operator<<(std::ostream& stream, IntList sizes);
std::ostream& operator<<(std::ostream& stream, DType dtype);
std::ostream& operator<<(std::ostream& stream, Device device);
std::ostream& operator<<(std::ostream& stream, const Scalar& number);

}  // namespace rushlight
#pragma GCC visibility pop
