#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "core/fail.h"

namespace rushlight {
namespace {
constexpr std::array<std::string_view, 4> kTypeNames{"cpu", "cuda", "opencl", "meta"};
constinit thread_local std::optional<Device> default_device;
}  // namespace

Device Device::parse(std::string_view name) {
  const size_t colon = name.find(':');
  const auto* found = std::ranges::find(kTypeNames, name.substr(0, colon));
  Device device{static_cast<DeviceType>(found - kTypeNames.begin())};
  bool valid = found != kTypeNames.end();
  if (colon != std::string_view::npos) {
    const char* end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + colon + 1, end, device.index);
    valid = valid && error == std::errc{} && stop == end && device.index >= 0;
  }
  if (!valid)
    fail("device: '", name,
         "' is not a device; write cpu, cuda, opencl or meta, with an optional index as in cuda:0");
  return device;
}

std::string Device::name() const {
  const std::string_view type_name = kTypeNames[static_cast<size_t>(type)];
  return index < 0 ? std::string(type_name) : join({type_name, ":", index});
}

Device get_default_device() { return default_device_or(kCpu); }
Device default_device_or(Device fallback) { return default_device.value_or(fallback); }

std::optional<Device> set_default_device(std::optional<Device> device) {
  return std::exchange(default_device, device);
}

}  // namespace rushlight
