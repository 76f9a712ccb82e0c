// Finding and managing CUDA and OpenCL devices. Their libraries are opened on first use.
//
// Ops on a device return before they have run. Reading a value waits for them.
#pragma once

#include <rushlight/device.h>

#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace rushlight {

struct DeviceProperties {
  std::string name;
  std::string driver;
  int64_t total_memory = 0;
  int multi_processor_count = 0;
  int major = 0;  ///< The compute capability, or the version of OpenCL.
  int minor = 0;
  bool is_gpu = true;  ///< OpenCL also runs on processors.
  bool has_float64 = true;
};

struct DeviceSurvey {
  std::vector<DeviceProperties> devices;  ///< By index.
  std::vector<std::string> problems;      ///< Why anything is missing, and the remedy.
  bool has_unusable_gpu = false;
};

/// What this machine has of a type of device. It looks once, and reports failures as problems.
const DeviceSurvey& survey_devices(DeviceType type);
int64_t device_count(DeviceType type);
/// Throws if the device is not available.
const DeviceProperties& get_device_properties(Device device);

/// The device that a name without an index, such as "cuda", means on this thread.
Device current_device(DeviceType type);
void set_current_device(Device device);

/// Waits until the device has run everything that it was given.
void synchronize(Device device);
/// Whether this process has used a device of this type.
bool is_initialized(DeviceType type);
/// Waits for every device that has been used. A program need not call it before it exits.
void synchronize_all() noexcept;

/// Restarts one device's random stream, or those of all devices of a type without starting them.
void manual_seed(Device device, uint64_t seed);
void manual_seed_all(DeviceType type, uint64_t seed);
uint64_t initial_seed(Device device);

/// In bytes. Reserved memory is what tensors hold, and what is kept for reuse.
struct MemoryStats {
  int64_t allocated = 0;
  int64_t reserved = 0;
  int64_t peak_allocated = 0;
  int64_t peak_reserved = 0;
};
MemoryStats memory_stats(Device device);
void reset_peak_memory_stats(Device device);
/// Bytes that could still be reserved. OpenCL cannot see what other programs hold.
int64_t free_memory(Device device);
/// Limits the reserved memory to a share of the device's.
void set_memory_fraction(Device device, double fraction);
/// Returns the memory that devices of this type keep for reuse.
void empty_cache(DeviceType type);

}  // namespace rushlight
#pragma GCC visibility pop
