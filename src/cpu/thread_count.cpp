// How many threads to use.
#include <rushlight/runtime.h>
#include <sched.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "core/fail.h"
#include "core/process_limits.h"

namespace rushlight {
namespace {

constexpr int64_t kMaxThreads = 1024;
std::atomic<int64_t> thread_count{0};

int64_t usable_cores() {
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) return CPU_COUNT(&allowed);
#endif
  return std::thread::hardware_concurrency();
}

int64_t default_count() {
  // As in PyTorch, MKL's variable outranks OpenMP's.
  for (const char* name : {"MKL_NUM_THREADS", "OMP_NUM_THREADS"}) {
    const char* setting = std::getenv(name);
    const int64_t asked = setting != nullptr ? std::strtoll(setting, nullptr, 10) : 0;
    if (asked > 0) return std::min(asked, kMaxThreads);
  }
  return std::clamp<int64_t>(std::min(usable_cores(), group_limits().cores), 1, kMaxThreads);
}

}  // namespace

int64_t get_num_threads() {
  if (thread_count.load(std::memory_order_relaxed) == 0) thread_count = default_count();
  return thread_count.load(std::memory_order_relaxed);
}

void set_num_threads(int64_t count) {
  if (count < 1 || count > kMaxThreads)
    fail("set_num_threads: the count must be from 1 to ", kMaxThreads, ", not ", count);
  thread_count = count;
}

}  // namespace rushlight
