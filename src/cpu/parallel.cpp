// The thread pool. Each thread starts on its own share of a loop, so that data stays in its cache
// from op to op, and then takes what is left of the others'. The caller therefore never waits for
// a thread that is asleep or has no core, only for pieces that are under way.
#include "cpu/parallel.h"

#include <pthread.h>
#include <rushlight/runtime.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <utility>

namespace rushlight::cpu {
namespace {

constexpr size_t kCacheLine = 64;
constexpr int64_t kPiecesPerThread = 16;
constexpr auto kSpinTime = std::chrono::microseconds(200);

// Waits briefly for `ready`, and says whether it came. Yielding keeps shared cores fair.
template <class Ready>
bool spin_until(const Ready& ready) {
  for (int spins = 0; spins < 256; ++spins) {
    if (ready()) return true;
#ifdef __x86_64__
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    asm volatile("yield");
#endif
  }
  std::this_thread::yield();
  return ready();
}

class Pool {
 public:
  /// Returns false, having done nothing, if another loop is running.
  bool try_run(int64_t count, int64_t threads, int64_t piece, RangeBody body, const void* context) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    const Release release{busy_};
    grow(threads);
    for (int64_t i = 0; i < threads; ++i) {
      shares_[i].next.store(count * i / threads, std::memory_order_relaxed);
      shares_[i].end = count * (i + 1) / threads;
    }
    job_ = {body, context, threads, piece};
    gate_.store(kOpen, std::memory_order_release);
    const int64_t round = announcement_.load(std::memory_order_relaxed) / kRound;
    announcement_.store(((round + 1) * kRound) + threads);
    if (sleepers_.load() > 0) {
      const std::scoped_lock lock(mutex_);
      wake_.notify_all();
    }
    work(0);
    gate_.fetch_sub(kOpen);
    while (!spin_until([this] { return gate_.load(std::memory_order_acquire) == 0; })) {
    }
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    return true;
  }

 private:
  static constexpr int64_t kOpen = int64_t{1} << 32;
  static constexpr int64_t kRound = int64_t{1} << 16;

  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };
  struct Job {
    RangeBody body;
    const void* context;
    int64_t threads;
    int64_t piece;
  };
  struct Release {
    std::atomic<bool>& flag;
    ~Release() { flag.store(false, std::memory_order_release); }
  };

  void grow(int64_t threads) {
    while (std::ssize(shares_) < threads) {
      const int64_t index = std::ssize(shares_);
      shares_.emplace_back();
      if (index > 0) start_worker(index);
    }
  }

  void start_worker(int64_t index) {
    sigset_t all;
    sigset_t previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);  // signals belong to the program's own threads
    try {
      std::thread([this, index] { serve(index); }).detach();
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others take its share
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
  }

  [[noreturn]] void serve(int64_t index) {
    for (int64_t seen = 0;;) {
      const auto wanted = [&] {
        const int64_t latest = announcement_.load();
        return latest != seen && index < latest % kRound;
      };
      wait_for(wanted);
      seen = announcement_.load();
      int64_t gate = gate_.load();
      while (gate >= kOpen && !gate_.compare_exchange_weak(gate, gate + 1)) {
      }
      if (gate < kOpen) continue;
      if (index < job_.threads) work(index);
      gate_.fetch_sub(1, std::memory_order_release);
    }
  }

  template <class Ready>
  void wait_for(const Ready& ready) {
    if (spin_until(ready)) return;
    for (const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
         std::chrono::steady_clock::now() < deadline;) {
      if (spin_until(ready)) return;
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, ready);
    --sleepers_;
  }

  void work(int64_t index) noexcept {
    const Job job = job_;
    try {
      for (int64_t turn = 0; turn < job.threads; ++turn) {
        Share& share = shares_[(index + turn) % job.threads];
        while (share.next.load(std::memory_order_relaxed) < share.end) {
          const int64_t begin = share.next.fetch_add(job.piece, std::memory_order_relaxed);
          if (begin < share.end)
            job.body(job.context, begin, std::min(begin + job.piece, share.end));
        }
      }
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      if (!error_) error_ = std::current_exception();
    }
  }

  std::atomic<bool> busy_{false};
  std::exception_ptr error_;
  std::mutex mutex_;
  std::condition_variable wake_;
  alignas(kCacheLine) std::deque<Share> shares_;

  // What a worker needs to join a loop shares one cache line.
  alignas(kCacheLine) std::atomic<int64_t> announcement_{0};  // round * kRound + threads wanted
  std::atomic<int64_t> gate_{0};  // kOpen while workers may join, plus their number
  std::atomic<int64_t> sleepers_{0};
  Job job_{};
};

// Never destroyed, as its threads outlive main. A forked child has none of them, and starts afresh.
std::atomic<Pool*> current_pool{nullptr};

Pool& pool() {
  Pool* existing = current_pool.load(std::memory_order_acquire);
  if (existing != nullptr) return *existing;
  [[maybe_unused]] static const int registered =
      pthread_atfork(nullptr, nullptr, [] { current_pool = nullptr; });
  auto* fresh = new Pool;
  if (current_pool.compare_exchange_strong(existing, fresh)) return *fresh;
  delete fresh;
  return *existing;
}

}  // namespace

void run_on_pool(int64_t count, int64_t work, RangeBody body, const void* context) {
  const int64_t useful = std::min(count, work / kWorkPerThread);
  const int64_t threads = std::min(get_num_threads(), useful);
  const int64_t piece = ceil_div(count, threads * std::min(useful / threads, kPiecesPerThread));
  if (threads < 2 || !pool().try_run(count, threads, piece, body, context)) body(context, 0, count);
}

}  // namespace rushlight::cpu
