// A test harness small enough that the tests need nothing but a compiler.
#pragma once

#include <rushlight/rushlight.h>

#include <string_view>

namespace F = rushlight::functional;

namespace harness {

bool add_test(const char* name, void (*body)()) noexcept;
/// Records a failure unless `passed`. The test carries on either way.
void check(bool passed, std::string_view problem, const char* file, int line);
void check_values(const rushlight::Tensor& actual, const rushlight::NestedList& expected,
                  const char* file, int line);
/// Each element is within `relative` times the expected size, plus `absolute`. NaN matches NaN.
void check_close(std::string_view what, const rushlight::Tensor& actual,
                 const rushlight::Tensor& expected, double relative, double absolute = 0);

/// The spacing of a floating dtype's numbers at 1.
inline double epsilon_of(rushlight::DType dtype) {
  return dtype == rushlight::float64 ? 0x1p-52 : 0x1p-23;
}

template <class Exception, class Body>
bool throws(const Body& body, std::string_view words) {
  try {
    body();
  } catch (const Exception& error) {
    return std::string_view(error.what()).find(words) != std::string_view::npos;
  }
  return false;
}

}  // namespace harness

#define TEST(name)                                                                \
  namespace {                                                                     \
  struct name {                                                                   \
    static void run();                                                            \
  };                                                                              \
  [[maybe_unused]] const bool name##_added = harness::add_test(#name, name::run); \
  }                                                                               \
  void name::run()

#define CHECK(...) harness::check((__VA_ARGS__), #__VA_ARGS__, __FILE__, __LINE__)

/// The tensor has exactly this shape and these values: `CHECK_VALUES(x, {{1, 2}, {3, 4}})`.
#define CHECK_VALUES(actual, ...) harness::check_values(actual, __VA_ARGS__, __FILE__, __LINE__)

/// The expression throws an `Exception` whose message contains `words`.
#define CHECK_THROWS(Exception, words, ...)                                                  \
  harness::check(harness::throws<Exception>([&] { static_cast<void>(__VA_ARGS__); }, words), \
                 #__VA_ARGS__ " should throw " #Exception " with " #words, __FILE__, __LINE__)
