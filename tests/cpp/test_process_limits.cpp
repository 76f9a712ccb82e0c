// Reading the limits of control groups, from a made-up file system.
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "core/process_limits.h"
#include "harness.h"

using namespace rushlight;

namespace {

GroupLimits limits_from(const std::map<std::string, std::string>& files) {
  const std::filesystem::path root =
      std::filesystem::temp_directory_path() / ("rushlight-groups-" + std::to_string(getpid()));
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  const GroupLimits limits = read_group_limits(root);
  std::filesystem::remove_all(root);
  return limits;
}

}  // namespace

TEST(the_tightest_of_a_group_and_its_parents_binds) {
  const GroupLimits limits = limits_from({{"proc/self/cgroup", "0::/jobs/one"},
                                          {"sys/fs/cgroup/jobs/one/cpu.max", "250000 100000"},
                                          {"sys/fs/cgroup/jobs/one/memory.max", "max"},
                                          {"sys/fs/cgroup/jobs/cpu.max", "800000 100000"},
                                          {"sys/fs/cgroup/jobs/memory.max", "4096"},
                                          {"sys/fs/cgroup/other/cpu.max", "100000 100000"}});
  CHECK(limits.cores == 3 && limits.bytes == 4096);
}

TEST(a_container_sees_its_group_of_version_one_at_the_top) {
  const GroupLimits limits =
      limits_from({{"proc/self/cgroup", "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a"},
                   {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "200000"},
                   {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"},
                   {"sys/fs/cgroup/memory/memory.limit_in_bytes", "8192"}});
  CHECK(limits.cores == 2 && limits.bytes == 8192);
}
