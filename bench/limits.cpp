// Measures what this machine can do at best, and prints it as JSON: limits THREADS
// With a number of bytes after that, it prints only the bandwidth for so many.
#include <algorithm>
#include <barrier>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

namespace {

#ifdef __AVX512F__
constexpr int64_t kVectorBytes = 64;
#elif defined(__AVX__)
constexpr int64_t kVectorBytes = 32;
#else
constexpr int64_t kVectorBytes = 16;
#endif
using Vector = float __attribute__((vector_size(kVectorBytes)));

constexpr int kRounds = 9;
constexpr int64_t kChains = 12;  // enough to fill every unit, and few enough to stay in registers

// The shortest time in which all the threads finish `work(thread)`.
template <class Work>
double best_seconds(int threads, const Work& work) {
  using Clock = std::chrono::steady_clock;
  std::vector<Clock::time_point> marks;
  marks.reserve(kRounds + 1);
  std::barrier gate(threads, [&]() noexcept { marks.push_back(Clock::now()); });
  std::vector<std::jthread> team;
  team.reserve(threads);
  for (int thread = 0; thread < threads; ++thread) {
    team.emplace_back([&, thread] {
      gate.arrive_and_wait();
      for (int round = 0; round < kRounds; ++round) {
        work(thread);
        gate.arrive_and_wait();
      }
    });
  }
  team.clear();
  auto best = Clock::duration::max();
  for (int round = 0; round < kRounds; ++round)
    best = std::min(best, marks[round + 1] - marks[round]);
  return std::chrono::duration<double>(best).count();
}

// Makes the compiler believe that the memory is read and changed.
void keep(void* memory) { asm volatile("" : : "r"(memory) : "memory"); }

double flops(int threads) {
  constexpr int64_t kSteps = 4'000'000;
  const double seconds = best_seconds(threads, [](int) {
    Vector start[kChains + 1]{};
    keep(start);
    Vector sums[kChains];
    std::copy_n(start, kChains, sums);
    const Vector factor = start[kChains];
    for (int64_t step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = (sum * factor) + factor;
    }
    std::copy_n(sums, kChains, start);
    keep(start);
  });
  return static_cast<double>(threads * kSteps * kChains * 2 * kVectorBytes) / sizeof(float) /
         seconds;
}

// Bytes per second when `bytes` in all are read again and again, four streams at a time.
double bandwidth(int threads, int64_t bytes) {
  const int64_t length = bytes / threads / kVectorBytes / 4;
  const int64_t passes = std::max<int64_t>((int64_t{256} << 20) / bytes, 1);
  std::vector<std::vector<Vector>> shares(threads, std::vector<Vector>(4 * length));
  const double seconds = best_seconds(threads, [&](int thread) {
    const Vector* data = shares[thread].data();
    for (int64_t pass = 0; pass < passes; ++pass) {
      Vector first{};
      Vector second{};
      for (int64_t i = 0; i < length; ++i) {
        first += data[i] + data[length + i];
        second += data[(2 * length) + i] + data[(3 * length) + i];
      }
      Vector total = first + second;
      keep(&total);
    }
  });
  return static_cast<double>(threads * passes * length * 4 * kVectorBytes) / seconds;
}

}  // namespace

int main(int count, char** arguments) {
  const int threads =
      count > 1 ? std::max(static_cast<int>(std::strtol(arguments[1], nullptr, 10)), 1) : 1;
  if (count > 2) {
    std::printf("%g\n",
                bandwidth(threads, std::max(std::strtoll(arguments[2], nullptr, 10), 1LL << 15)));
    return 0;
  }
  std::printf(R"({"flops": %g, "bandwidths": [)", flops(threads));
  for (int64_t bytes = 32 << 10; bytes <= 256 << 20; bytes *= 2)
    std::printf("%s[%lld, %g]", bytes > 32 << 10 ? ", " : "", static_cast<long long>(bytes),
                bandwidth(threads, bytes));
  std::puts("]}");
}
