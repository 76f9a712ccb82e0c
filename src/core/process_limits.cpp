#include "core/process_limits.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

#include "core/fail.h"
#include "core/loop_plan.h"

namespace rushlight {
namespace {

// A missing file or the word "max" leaves zeros, and version 1 writes no limit as -1.
std::pair<int64_t, int64_t> numbers_in(const std::string& path) {
  std::pair<int64_t, int64_t> numbers;
  std::ifstream(path) >> numbers.first >> numbers.second;
  return numbers;
}

void limit_cores(GroupLimits& limits, std::pair<int64_t, int64_t> quota_and_period) {
  const auto [quota, period] = quota_and_period;
  if (quota > 0 && period > 0) limits.cores = std::min(limits.cores, ceil_div(quota, period));
}

void limit_bytes(GroupLimits& limits, const std::string& path) {
  if (const int64_t bytes = numbers_in(path).first; bytes > 0)
    limits.bytes = std::min(limits.bytes, bytes);
}

void read_group(GroupLimits& limits, const std::string& mount, const std::string& controllers,
                const std::string& group) {
  if (controllers == ",,") {  // version 2
    limit_cores(limits, numbers_in(mount + group + "/cpu.max"));
    limit_bytes(limits, mount + group + "/memory.max");
    limit_bytes(limits, mount + group + "/memory.high");
  }
  if (controllers.find(",cpu,") != std::string::npos) {
    const std::string stem = mount + "/cpu" + group + "/cpu.cfs_";
    limit_cores(limits,
                {numbers_in(stem + "quota_us").first, numbers_in(stem + "period_us").first});
  }
  if (controllers.find(",memory,") != std::string::npos)
    limit_bytes(limits, mount + "/memory" + group + "/memory.limit_in_bytes");
}

}  // namespace

GroupLimits read_group_limits(const std::string& root) {
  GroupLimits limits;
  std::ifstream listing(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string group;
  while (std::getline(listing, number, ':') && std::getline(listing, controllers, ':') &&
         std::getline(listing, group)) {
    // A container may see its own group at the top, and none of the folders that are listed.
    for (size_t end = group == "/" ? 0 : group.size(); end != std::string::npos;
         end = group.rfind('/')) {
      group.resize(end);
      read_group(limits, root + "/sys/fs/cgroup", join({",", controllers, ","}), group);
    }
  }
  return limits;
}

const GroupLimits& group_limits() {
  static const GroupLimits limits = read_group_limits("");
  return limits;
}

int64_t usable_memory() {
  return std::min<int64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), group_limits().bytes);
}

int64_t address_space_limit() {
  rlim_t least = INT64_MAX;
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) least = std::min(least, limit.rlim_cur);
  }
  return static_cast<int64_t>(least);
}

}  // namespace rushlight
