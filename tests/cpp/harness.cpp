// Runs every test, or those whose names contain the first argument.
#include "harness.h"

#include <cmath>
#include <iomanip>
#include <iostream>
#include <vector>

namespace harness {
namespace {

struct Test {
  std::string_view name;
  void (*body)();
};

std::vector<Test>& tests() {
  static std::vector<Test> all;
  return all;
}

int problems = 0;

bool passes(const Test& test) {
  const int before = problems;
  try {
    test.body();
  } catch (const std::exception& error) {
    std::cerr << "unexpected exception: " << error.what() << '\n';
    return false;
  }
  return problems == before;
}

}  // namespace

bool add_test(const char* name, void (*body)()) noexcept {
  tests().push_back({name, body});
  return true;
}

void check(bool passed, std::string_view problem, const char* file, int line) {
  if (passed) return;
  ++problems;
  std::cerr << file << ':' << line << ": " << problem << '\n';
}

void check_values(const rushlight::Tensor& actual, const rushlight::NestedList& expected,
                  const char* file, int line) {
  const auto wanted = rushlight::tensor(expected, {.dtype = rushlight::complex128});
  const bool same = actual.shape() == wanted.shape() &&
                    actual.tolist<std::complex<double>>() == wanted.tolist<std::complex<double>>();
  check(same, "got " + to_string(actual) + ", expected " + to_string(rushlight::tensor(expected)),
        file, line);
}

// A plain loop, since the ops that could do this are themselves under test.
void check_close(std::string_view what, const rushlight::Tensor& actual,
                 const rushlight::Tensor& expected, double relative, double absolute) {
  const auto complain = [&]() -> std::ostream& {
    ++problems;
    return std::cerr << std::setprecision(17) << what << " in " << actual.dtype() << ": ";
  };
  if (actual.shape() != expected.shape()) {
    complain() << "the shape is " << actual.shape() << ", not " << expected.shape() << '\n';
    return;
  }
  const std::vector<double> got = actual.tolist<double>();
  const std::vector<double> wanted = expected.tolist<double>();
  for (size_t i = 0; i < got.size(); ++i) {
    const double allowed = std::isinf(wanted[i]) ? 0 : (relative * std::abs(wanted[i])) + absolute;
    if (got[i] == wanted[i] || std::abs(got[i] - wanted[i]) <= allowed) continue;
    if (std::isnan(got[i]) && std::isnan(wanted[i])) continue;
    complain() << "element " << i << " is " << got[i] << ", not " << wanted[i] << '\n';
    return;
  }
}

}  // namespace harness

int main(int argc, char** argv) {
  const std::string_view filter = argc > 1 ? argv[1] : "";
  int passed = 0;
  int failed = 0;
  for (const harness::Test& test : harness::tests()) {
    if (test.name.find(filter) == std::string_view::npos) continue;
    if (harness::passes(test)) {
      ++passed;
    } else {
      ++failed;
      std::cerr << "FAILED " << test.name << '\n';
    }
  }
  std::cout << passed << " passed, " << failed << " failed\n";
  return failed == 0 && passed > 0 ? 0 : 1;
}
