// A temporary file that does not pile up when its process is killed.
#pragma once

#include "io/file.h"

namespace rushlight::io {

/// It has no name while it is written, where the file system allows that. Otherwise it has a lock,
/// and the next draft in the folder takes the place of one whose lock has gone.
class Draft {
 public:
  Draft() = default;
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft();

  /// `folder` ends in a slash. Leaves the cause in `errno` if it fails.
  bool try_open(const std::string& folder, mode_t mode);
  [[nodiscard]] const File& file() const { return file_; }
  /// Its path, which it is given now if it has none.
  const std::string& path();
  /// Leaves the file alone from now on.
  void release() { path_.clear(); }

 private:
  [[nodiscard]] std::string slot(int number) const;
  bool try_named(mode_t mode);

  File file_;
  std::string folder_;
  std::string path_;
};

}  // namespace rushlight::io
