#include "core/profile.h"

#include <pthread.h>

#include <chrono>
#include <mutex>
#include <vector>

#include "core/host.h"

namespace rushlight::profile {
namespace {

// Rows stay in place for good, because a call on another thread may outlast the counting.
struct Ledger {
  std::mutex mutex;
  Report rows;
  std::vector<Event> trace;
  bool has_totals = false;
  bool has_trace = false;
};

Ledger& ledger() {
  static auto& instance = *new Ledger;
  return instance;
}

struct OpenCall {
  Report::value_type* row;
  int64_t entered;  // before the row was looked up, which is charged to nobody
  int64_t started;
  int64_t spent_inside = 0;
  int64_t bytes = 0;
  std::vector<std::vector<int64_t>> shapes{};
};
thread_local std::vector<OpenCall> open_calls;

int64_t now() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

std::atomic<bool> is_counting{false};

void start() {
  const std::scoped_lock lock(ledger().mutex);
  for (auto& [key, totals] : ledger().rows) totals = {};
  is_counting = ledger().has_totals = true;
}

Report stop() {
  const std::scoped_lock lock(ledger().mutex);
  ledger().has_totals = false;
  is_counting = ledger().has_trace;
  Report report = ledger().rows;
  std::erase_if(report, [](const auto& row) { return row.second.calls == 0; });
  return report;
}

void set_tracing(bool traces) {
  const std::scoped_lock lock(ledger().mutex);
  is_counting = traces || ledger().has_totals;
  ledger().has_trace = traces;
}

std::vector<Event> take_trace() {
  const std::scoped_lock lock(ledger().mutex);
  return std::exchange(ledger().trace, {});
}

void add_shape(IntList shape) {
  if (!open_calls.empty()) open_calls.back().shapes.emplace_back(shape.begin(), shape.end());
}

void count_allocation(int64_t bytes) {
  if (!open_calls.empty()) open_calls.back().bytes += bytes;
}

void Scope::open(std::string_view name, SourceLine line) {
  const int64_t entered = now();
  Report::key_type key{name, line == SourceLine::Unknown ? current_line() : line};
  const std::scoped_lock lock(ledger().mutex);
  auto& row = *ledger().rows.try_emplace(std::move(key)).first;
  open_calls.push_back({&row, entered, now()});
}

void Scope::close() noexcept {
  const int64_t ended = now();
  OpenCall call = std::move(open_calls.back());
  open_calls.pop_back();
  if (!open_calls.empty()) open_calls.back().spent_inside += ended - call.entered;
  const std::scoped_lock lock(ledger().mutex);
  auto& [key, totals] = *call.row;
  totals.calls += 1;
  totals.nanoseconds += ended - call.started - call.spent_inside;
  totals.bytes += call.bytes;
  totals.allocating_calls += call.bytes > 0 ? 1 : 0;
  if (ledger().has_trace) {
    ledger().trace.push_back({key.first, static_cast<uint64_t>(pthread_self()), call.started, ended,
                              call.bytes, std::move(call.shapes)});
  }
}

}  // namespace rushlight::profile
