#include "core/library.h"

#include <dlfcn.h>

#include "core/fail.h"

namespace rushlight {

Library::Library(std::span<const std::string> candidates) {
  if (!is_possible()) fail("a program that is linked with -static cannot open shared libraries");
  std::string complaint;
  for (const std::string& candidate : candidates) {
    handle_ = dlopen(candidate.c_str(), RTLD_LAZY | RTLD_LOCAL);
    name_ = candidate;
    if (handle_ != nullptr) return;
    if (complaint.empty()) complaint = dlerror();
  }
  fail(complaint);
}

// There `dlopen` would bring in a second C library, which crashes on starting a thread.
bool Library::is_possible() { return dlsym(RTLD_DEFAULT, "malloc") != nullptr; }

void Library::preload_neighbour(const std::string& file) const {
  if (const size_t slash = name_.rfind('/'); slash != std::string::npos)
    dlopen((name_.substr(0, slash + 1) + file).c_str(), RTLD_LAZY | RTLD_LOCAL);
}

bool Library::has(const char* name) const { return dlsym(handle_, name) != nullptr; }

void* Library::address_of(const char* name) const {
  void* address = dlsym(handle_, name);
  if (address == nullptr) fail(name_, " is too old: it has no function ", name);
  return address;
}

}  // namespace rushlight
