#include "cpu/lapack/runtime.h"

#include <pthread.h>
#include <rushlight/runtime.h>

#include <memory>
#include <mutex>
#include <shared_mutex>

#include "core/fail.h"
#include "core/host.h"
#include "cpu/lapack/search.h"
#include "cpu/parallel.h"

namespace rushlight::cpu::lapack {
namespace {

constexpr size_t kMaxArguments = 20;
// OpenBLAS has a fixed table of buffers, which limits its simultaneous callers.
constexpr int64_t kMaxCallers = 64;
// In arithmetic operations: the cost of any call; the size below which threads would only queue for
// that table; and the size that repays OpenBLAS's own threads.
constexpr double kCallOverhead = 2000;
constexpr double kTinyMatrix = 256;
constexpr double kLargeMatrix = 8e6;

// Between jobs OpenBLAS is set to one thread. A job that changes this holds the lock alone, and so
// does `fork`, which OpenBLAS survives only while it is idle.
std::shared_mutex job_lock;

struct Lapack {
  Library library = open_library();
  std::string prefix = library.has("scipy_dgetrf_") ? "scipy_" : "";
  void (*set_threads)(int) = [](int /*count*/) {};

  Lapack() {
    if (const std::string name = prefix + "openblas_set_num_threads"; library.has(name.c_str()))
      set_threads = library.find<void(int)>(name.c_str());
    set_threads(1);
    pthread_atfork([] { job_lock.lock(); }, [] { job_lock.unlock(); },
                   [] { std::construct_at(&job_lock); });
  }
};

const Lapack& loaded() {
  static const auto& instance = *new Lapack;
  return instance;
}

class AllThreads {
 public:
  AllThreads() { loaded().set_threads(static_cast<int>(get_num_threads())); }
  ~AllThreads() { loaded().set_threads(1); }

 private:
  std::scoped_lock<std::shared_mutex> lock_{job_lock};
};

char letter_for(DType dtype) {
  if (is_complex(dtype)) return dtype == complex64 ? 'c' : 'z';
  return dtype == float32 ? 's' : 'd';
}

template <size_t>
using Word = uintptr_t;

}  // namespace

int32_t checked_count(int64_t count) {
  if (count > INT32_MAX) {
    fail("linalg: the matrix is too large: LAPACK counts to ", INT32_MAX, ", and this one needs ",
         count, " elements; work on it in blocks");
  }
  return static_cast<int32_t>(count);
}

Argument::Argument(int64_t number) : kind_(Kind::Number), number_(checked_count(number)) {}

Routine::Routine(DType dtype, const char* name, const char* complex_name) {
  const char* stem = is_complex(dtype) && complex_name != nullptr ? complex_name : name;
  function_ =
      loaded().library.find<void()>((loaded().prefix + letter_for(dtype) + stem + '_').c_str());
}

// Fortran takes the address of each argument, and then the length of each string. A callee does not
// notice spare words after those, so one function type serves every routine.
void Routine::operator()(std::initializer_list<Argument> arguments) const {
  std::array<uintptr_t, kMaxArguments> words;
  words.fill(1);
  size_t count = 0;
  for (const Argument& argument : arguments) {
    const void* address = argument.array_;
    if (argument.kind_ == Argument::Kind::Absent) continue;
    if (argument.kind_ == Argument::Kind::Number) address = &argument.number_;
    if (argument.kind_ == Argument::Kind::Letter) address = &argument.letter_;
    words.at(count++) = reinterpret_cast<uintptr_t>(address);
  }
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    reinterpret_cast<void (*)(Word<kIndex>...)>(function_)(words[kIndex]...);
  }(std::make_index_sequence<kMaxArguments>{});
}

void for_each_matrix(int64_t count, double operations_each,
                     const std::function<void(int64_t)>& body) {
  const auto run = [&body](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(i);
  };
  const double work = static_cast<double>(count) * (operations_each + kCallOverhead) / 4;
  HostSuspension suspension;
  if (operations_each >= kLargeMatrix && count < get_num_threads()) {
    suspension.begin();
    const AllThreads all_threads;
    run(0, count);
    return;
  }
  std::shared_lock lock(job_lock, std::defer_lock);
  if (work >= kLongWork || !lock.try_lock()) {
    suspension.begin();
    lock.lock();
  }
  if (operations_each < kTinyMatrix) return run(0, count);
  parallel_for(count, static_cast<int64_t>(std::min<double>(work, kMaxCallers * kWorkPerThread)),
               run);
}

}  // namespace rushlight::cpu::lapack
