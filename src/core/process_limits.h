// What a container, a batch scheduler or `ulimit` allows this process.
#pragma once

#include <cstdint>
#include <string>

namespace rushlight {

struct GroupLimits {
  int64_t cores = INT64_MAX;
  int64_t bytes = INT64_MAX;
};

/// The tightest limits of the process's control groups and their parents, of either version.
/// `root` is put before each path.
GroupLimits read_group_limits(const std::string& root);
/// Those of this process, read once.
const GroupLimits& group_limits();

/// The least of the machine's memory and the control groups' limit.
int64_t usable_memory();
/// The limit on address space or data that holds now.
int64_t address_space_limit();

}  // namespace rushlight
