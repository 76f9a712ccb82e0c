#include "cpu/lapack/search.h"

#include <dlfcn.h>

#include <climits>
#include <cstdlib>
#include <vector>

#include "core/fail.h"

namespace rushlight::cpu::lapack {
namespace {

// Its address identifies the program or library that this code is part of.
constexpr char kOpenBlas[] = RUSHLIGHT_OPENBLAS_NAME;

std::string own_folder() {
  Dl_info self{};
  const bool is_named = dladdr(kOpenBlas, &self) != 0 && self.dli_fname[0] == '/';
  char path[PATH_MAX];
  if (realpath(is_named ? self.dli_fname : "/proc/self/exe", path) == nullptr) return {};
  const std::string file = path;
  return file.substr(0, file.rfind('/'));
}

// Where the loader would look on our behalf. Given a bare name, `dlopen` looks there itself, but
// not once a sanitizer has stepped in between.
std::vector<std::string> run_path() {
  std::vector<std::string> folders;
#ifdef __GLIBC__
  Dl_info self{};
  void* handle = nullptr;
  Dl_serinfo extent{};
  if (dladdr1(kOpenBlas, &self, &handle, RTLD_DL_LINKMAP) == 0 ||
      dlinfo(handle, RTLD_DI_SERINFOSIZE, &extent) != 0)
    return folders;
  std::vector<Dl_serinfo> room((extent.dls_size / sizeof(Dl_serinfo)) + 1, extent);
  if (dlinfo(handle, RTLD_DI_SERINFO, room.data()) != 0) return folders;
  const Dl_serpath* entries = room[0].dls_serpath;
  for (unsigned i = 0; i < extent.dls_cnt; ++i) folders.emplace_back(entries[i].dls_name);
#endif
  return folders;
}

}  // namespace

Library open_library() {
  if (!Library::is_possible()) {
    fail(
        "linalg opens LAPACK at run time, which a program linked with -static cannot do; link "
        "with -static-libstdc++ -static-libgcc instead");
  }
  if (const char* named = std::getenv("RUSHLIGHT_LAPACK"); named != nullptr && *named != '\0') {
    try {
      return Library(named);
    } catch (const Error& complaint) {
      fail("linalg: RUSHLIGHT_LAPACK names a library that cannot be opened: ", complaint.what());
    }
  }
  std::vector<std::string> candidates{join({own_folder(), "/", kOpenBlas})};
  for (const std::string& folder : run_path()) candidates.push_back(join({folder, "/", kOpenBlas}));
  candidates.insert(candidates.end(), {kOpenBlas, "libopenblas.so.0", "liblapack.so.3"});
  try {
    return Library(candidates);
  } catch (const Error& complaint) {
    fail("linalg needs LAPACK, but none was found (", complaint.what(), "). Copy ", kOpenBlas,
         " there from lib/rushlight/ of the installed package, set RUSHLIGHT_LAPACK to the path of "
         "a LAPACK library, or install the system's OpenBLAS");
  }
}

}  // namespace rushlight::cpu::lapack
