#include "io/replace.h"

#include <fcntl.h>
#include <unistd.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <cerrno>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <vector>

#include "core/fail.h"
#include "core/host.h"
#include "io/draft.h"

namespace rushlight::io {
namespace {

namespace fs = std::filesystem;

// A link may lead to a file that does not exist yet.
fs::path behind_links(fs::path path) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links < kMostLinks && fs::is_symlink(path); ++links)
    path = path.parent_path() / fs::read_symlink(path);
  return path;
}

// Linux shows a descriptor's access as the permissions of its link.
bool is_open_in(const std::string& descriptors, const struct stat& target, mode_t access) {
  std::error_code ignored;
  for (fs::directory_iterator entry(descriptors, ignored); entry != fs::directory_iterator();
       entry.increment(ignored)) {
    struct stat found{};
    if (stat(entry->path().c_str(), &found) == 0 && is_same_file(found, target) &&
        lstat(entry->path().c_str(), &found) == 0 && (found.st_mode & access) != 0)
      return true;
  }
  return false;
}

// Whether something would go on seeing the old contents after a rename. A process that is only
// reading is better served by that.
bool is_held(const struct stat& target) {
  return target.st_nlink != 1 || is_open_in("/proc/self/fd", target, S_IRWXU) ||
         is_open_in(join({"/proc/", getppid(), "/fd"}), target, S_IWUSR);
}

bool is_mapped(const struct stat& target) {
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    std::istringstream fields(line);
    std::string skipped;
    ino_t inode = 0;
    // Overlays list another device than `stat` gives, so the inode must do.
    fields >> skipped >> skipped >> skipped >> skipped >> inode;
    if (inode == target.st_ino) return true;
  }
  return false;
}

// These hold access lists too. A security label is the system's to give.
bool copy_attributes([[maybe_unused]] const std::string& from, [[maybe_unused]] const File& to) {
#ifdef __linux__
  constexpr size_t kLongest = 1 << 16;
  std::string names(kLongest, '\0');
  std::vector<char> value(kLongest);
  names.resize(std::max<ssize_t>(listxattr(from.c_str(), names.data(), kLongest), 0));
  std::istringstream list(names);
  for (std::string name; std::getline(list, name, '\0');) {
    if (name.starts_with("security.")) continue;
    const ssize_t size = getxattr(from.c_str(), name.c_str(), value.data(), kLongest);
    if (size < 0 || fsetxattr(to.descriptor(), name.c_str(), value.data(), size, 0) != 0)
      return false;
  }
#endif
  return true;
}

// Gives the draft the old file's owner and permissions, and says whether it could.
bool impersonate(const File& draft, const std::string& path, const struct stat& target) {
  const struct stat own = draft.status();
  const bool has_owner = (own.st_uid == target.st_uid && own.st_gid == target.st_gid) ||
                         fchown(draft.descriptor(), target.st_uid, target.st_gid) == 0;
  fchmod(draft.descriptor(), target.st_mode);  // not every disk has modes
  return has_owner && copy_attributes(path, draft);
}

void reserve(const File& file, int64_t size) {
  const int64_t before = file.status().st_size;
#ifdef __linux__
  if (size == 0 || fallocate(file.descriptor(), 0, 0, size) == 0) return;
#endif
  const std::vector<char> zeros(1 << 20);
  try {
    check_call(lseek(file.descriptor(), before, SEEK_SET) >= 0);
    for (int64_t at = before; at < size; at += std::ssize(zeros))
      file.write(zeros.data(), std::min(size - at, std::ssize(zeros)));
    check_call(fsync(file.descriptor()) == 0 && lseek(file.descriptor(), 0, SEEK_SET) == 0);
  } catch (...) {
    [[maybe_unused]] const int status = ftruncate(file.descriptor(), before);
    throw;
  }
}

void copy_contents(const File& from, const File& to) {
  std::vector<char> chunk(1 << 20);
  int64_t done = 0;
  while (const ssize_t count = pread(from.descriptor(), chunk.data(), chunk.size(), done)) {
    check_call(count > 0);
    to.write(chunk.data(), count);
    done += count;
  }
  check_call(ftruncate(to.descriptor(), done) == 0 && fsync(to.descriptor()) == 0);
}

void overwrite(const std::string& path, Draft& draft) {
  const File target = File::open(path, O_WRONLY);
  const std::string whole = draft.path();  // so that it outlasts a crash during the copy
  reserve(target, draft.file().status().st_size);
  try {
    copy_contents(draft.file(), target);
  } catch (const std::system_error& error) {
    draft.release();
    fail("writing '", path, "' failed part-way (", error.what(), "); the whole new file is '",
         whole, "', which the next save in that folder removes");
  }
}

bool try_rename(Draft& draft, const std::string& path) {
  if (rename(draft.path().c_str(), path.c_str()) != 0) return false;
  draft.release();
  return true;
}

// `path` is as it was given, and `place` is where it leads.
void commit(Draft& draft, const std::string& path, const std::string& place) {
  HostSuspension suspension;
  suspension.begin_idle();
  check_call(fsync(draft.file().descriptor()) == 0);
  struct stat target{};
  if (stat(path.c_str(), &target) != 0) return check_call(try_rename(draft, place));
  const bool is_alike = impersonate(draft.file(), path, target);
  // An empty file has nothing to lose, and was probably made for some process to read this from.
  if (is_alike && target.st_size > 0 && !is_held(target) && try_rename(draft, place)) return;
  if (!is_mapped(target)) return overwrite(path, draft);
  if (!try_rename(draft, place)) {
    fail("'", path,
         "' cannot be replaced, and writing into it would change the tensors or arrays that map "
         "it; save under another name");
  }
}

}  // namespace

void replace_file(const std::string& path, const std::function<void(const File&)>& write) {
  struct stat target{};
  const bool exists = stat(path.c_str(), &target) == 0;
  if (exists && !S_ISREG(target.st_mode)) {
    const File stream = [&] {
      HostSuspension suspension;  // a pipe waits for its reader
      suspension.begin_idle();
      return File::open(path, O_WRONLY);
    }();
    return write(stream);
  }
  check_call(!exists || faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) == 0);
  const fs::path place = behind_links(fs::absolute(path));
  const mode_t mode = exists ? 0600 : 0666;
  Draft draft;
  check_call(draft.try_open(place.parent_path() / "", mode) ||
             (exists && draft.try_open(fs::temp_directory_path() / "", mode)));
  write(draft.file());
  commit(draft, path, place);
}

}  // namespace rushlight::io
