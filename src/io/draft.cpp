#include "io/draft.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>

#include "core/fail.h"

namespace rushlight::io {
namespace {

bool is_at(const File& file, const std::string& path) {
  struct stat found{};
  return lstat(path.c_str(), &found) == 0 && is_same_file(found, file.status());
}

bool try_lock(const File& file) { return flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0; }

void remove_if_abandoned(const std::string& path) {
  const File file = File::try_open(path, O_WRONLY | O_NOFOLLOW | O_NONBLOCK);
  if (file && try_lock(file) && is_at(file, path)) unlink(path.c_str());
}

std::string link_to(const File& file) { return join({"/proc/self/fd/", file.descriptor()}); }

}  // namespace

Draft::~Draft() {
  if (!path_.empty()) unlink(path_.c_str());
}

// The name holds the host's, since a cluster's locks may not reach its other machines.
std::string Draft::slot(int number) const {
  std::array<char, 65> host{};
  gethostname(host.data(), host.size() - 1);
  const std::string name = join({folder_, ".saving-", host.data(), "-", number});
  remove_if_abandoned(name);
  return name;
}

bool Draft::try_open(const std::string& folder, mode_t mode) {
  folder_ = folder;
#ifdef O_TMPFILE
  file_ = File::try_open(folder, O_TMPFILE | O_RDWR, mode);
  if (file_ && access(link_to(file_).c_str(), F_OK) == 0) {
    try_lock(file_);
    return true;
  }
#endif
  return try_named(mode);
}

bool Draft::try_named(mode_t mode) {
  for (int number = 0;; ++number) {
    const std::string name = slot(number);
    File made = File::try_open(name, O_RDWR | O_CREAT | O_EXCL, mode);
    if (!made && errno != EEXIST) return false;
    // Before the lock, another process may take it for abandoned. Some disks have no locks.
    if (made && (try_lock(made) || errno != EWOULDBLOCK) && is_at(made, name)) {
      file_ = std::move(made);
      path_ = name;
      return true;
    }
  }
}

const std::string& Draft::path() {
  for (int number = 0; path_.empty(); ++number) {
    const std::string name = slot(number);
    if (linkat(AT_FDCWD, link_to(file_).c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) {
      path_ = name;
    } else {
      check_call(errno == EEXIST);
    }
  }
  return path_;
}

}  // namespace rushlight::io
