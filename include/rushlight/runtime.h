// Process-wide settings of the CPU backend.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#pragma GCC visibility push(default)
namespace rushlight {

inline constexpr std::string_view version = "0.1.0";

/// How many threads an op may use. Results are the same bits on any number.
int64_t get_num_threads();
void set_num_threads(int64_t count);

/// The instruction set in use: "baseline", "avx2" or "avx512". The best one is picked on first
/// use, unless the environment variable RUSHLIGHT_ISA names a lower one.
std::string_view instruction_set();
/// Those that this processor can run, lowest first.
std::vector<std::string_view> supported_instruction_sets();

/// Bytes of freed tensor memory that are being kept for reuse.
int64_t cached_host_bytes();
/// Returns that memory to the system.
void empty_host_cache();

}  // namespace rushlight
#pragma GCC visibility pop
