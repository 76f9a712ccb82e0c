// Counting the time and memory of ops. While that is off, a Scope costs two branches.
#pragma once

#include <rushlight/tensor.h>

#include <atomic>
#include <map>
#include <string>
#include <vector>

namespace rushlight::profile {

struct Totals {
  int64_t calls = 0;
  int64_t nanoseconds = 0;
  int64_t bytes = 0;  // of new tensors, temporary ones included
  int64_t allocating_calls = 0;
};
/// By the op's name, and the line that called it.
using Report = std::map<std::pair<std::string, SourceLine>, Totals>;

/// One call. Times are the steady clock's nanoseconds.
struct Event {
  std::string name;
  uint64_t thread = 0;
  int64_t started = 0;
  int64_t ended = 0;
  int64_t bytes = 0;
  std::vector<std::vector<int64_t>> shapes;
};

// Totals and a trace are kept apart, and each covers every thread.

/// Starts to count, from nothing.
void start();
Report stop();
void set_tracing(bool traces);
/// The calls that have ended since this was last called.
std::vector<Event> take_trace();
/// Describes the operands of this thread's innermost Scope.
[[gnu::cold]] void add_shape(IntList shape);

extern std::atomic<bool> is_counting;
inline bool is_on() { return is_counting.load(std::memory_order_relaxed); }

/// Charges the innermost Scope of this thread.
[[gnu::cold]] void count_allocation(int64_t bytes);

/// One call of an op. What a Scope inside it spends is charged to that one alone.
class Scope {
 public:
  /// `name()` is called only while counting. An Unknown line stands for the current one.
  template <class Name>
  [[gnu::always_inline]] explicit Scope(const Name& name, SourceLine line = SourceLine::Unknown)
      : is_open_(is_on()) {
    if (is_open_) [[unlikely]]
      open(name(), line);
  }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;
  [[gnu::always_inline]] ~Scope() {
    if (is_open_) [[unlikely]]
      close();
  }

 private:
  [[gnu::cold]] static void open(std::string_view name, SourceLine line);
  [[gnu::cold]] static void close() noexcept;

  bool is_open_;
};

}  // namespace rushlight::profile
