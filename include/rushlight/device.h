// Where a tensor's memory lives.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#pragma GCC visibility push(default)
namespace rushlight {

enum class DeviceType : uint8_t { Cpu, Cuda, OpenCl, Meta };

struct Device {
  DeviceType type = DeviceType::Cpu;
  int16_t index = -1;  ///< -1 means the current device of its type.

  /// Reads a name such as "cpu" or "cuda:1".
  static Device parse(std::string_view name);
  [[nodiscard]] std::string name() const;
  bool operator==(const Device&) const = default;
};

inline constexpr Device kCpu{};
inline constexpr Device kCuda{DeviceType::Cuda};
inline constexpr Device kOpenCl{DeviceType::OpenCl};
/// Its tensors have shapes and dtypes, but no memory and no values.
inline constexpr Device kMeta{DeviceType::Meta};

/// Where this thread's new tensors go when no device is named: the CPU, unless one is set.
Device get_default_device();
/// The device that is set, or else `fallback`.
Device default_device_or(Device fallback);
/// Returns the previous setting.
std::optional<Device> set_default_device(std::optional<Device> device);

}  // namespace rushlight
#pragma GCC visibility pop
