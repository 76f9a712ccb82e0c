// Writing a file so that a failure loses nothing.
//
// Note [Replacing a file]
// The new contents go to a draft first. Where nobody can tell the difference, the draft is then
// renamed over the old file, which is atomic. But a new file would not reach a descriptor that is
// open, or a hard link, and may not be allowed the old one's owner or folder. Then the whole draft
// is copied into the old file, once room for it is reserved.
#pragma once

#include <functional>

#include "io/file.h"

namespace rushlight::io {

/// Calls `write` with an empty file, whose contents then become those of `path`. A pipe or a
/// device is written directly.
void replace_file(const std::string& path, const std::function<void(const File&)>& write);

}  // namespace rushlight::io
