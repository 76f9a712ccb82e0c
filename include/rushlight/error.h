// Exceptions. Python sees each as its namesake, and a plain Error as RuntimeError.
#pragma once

#include <stdexcept>

#pragma GCC visibility push(default)
namespace rushlight {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};
struct IndexError : Error {
  using Error::Error;
};
struct ValueError : Error {
  using Error::Error;
};
struct TypeError : Error {
  using Error::Error;
};
struct OverflowError : Error {
  using Error::Error;
};
struct NotImplementedError : Error {
  using Error::Error;
};
struct BufferError : Error {
  using Error::Error;
};
struct OutOfMemoryError : Error {
  using Error::Error;
};

}  // namespace rushlight
#pragma GCC visibility pop
