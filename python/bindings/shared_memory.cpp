// Storages whose memory other processes see too. Each maps a file, and holds one descriptor for
// passing it on. The interpreter's lock guards all of this.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cstdio>
#include <map>

#include "core/tensors.h"
#include "io/file.h"
#include "op_object.h"

namespace rushlight::python {
namespace {

struct SharedFile {
  io::File file;
  std::tuple<dev_t, ino_t, int64_t> key;  // with the bytes that are mapped
};

// So that a file which arrives again is the same storage again.
auto& storages_by_file() {
  static auto& storages = *new std::map<decltype(SharedFile::key), Storage*>;
  return storages;
}

void unmap_shared(void* context, std::byte* data, int64_t nbytes) noexcept {
  const std::unique_ptr<SharedFile> shared(static_cast<SharedFile*>(context));
  storages_by_file().erase(shared->key);
  munmap(data, nbytes);
}

const SharedFile* shared_file_of(const Storage& storage) {
  return storage.deleter() == unmap_shared ? static_cast<SharedFile*>(storage.context()) : nullptr;
}

// The usual soft limit is 1,024 descriptors, and a program may keep many more tensors than that.
void make_room_after(const io::File& file) {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
      static_cast<rlim_t>(file.descriptor()) < limit.rlim_cur / 2)
    return;
  limit.rlim_cur = std::min(2 * limit.rlim_cur, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

Ref<Storage> map_shared(io::File file, int64_t nbytes) {
  const struct stat status = file.status();
  auto shared = std::make_unique<SharedFile>(
      SharedFile{std::move(file), {status.st_dev, status.st_ino, nbytes}});
  if (const auto known = storages_by_file().find(shared->key); known != storages_by_file().end())
    return Ref<Storage>::share(known->second);
  if (nbytes > status.st_size) fail("shared memory: the file is shorter than ", nbytes, " bytes");
  make_room_after(shared->file);
  void* start =
      mmap(nullptr, nbytes, PROT_READ | PROT_WRITE, MAP_SHARED, shared->file.descriptor(), 0);
  io::check_call(start != MAP_FAILED);
  Ref<Storage> storage = Storage::wrap(cpu_backend(), static_cast<std::byte*>(start), nbytes,
                                       unmap_shared, shared.get());
  storage->mark_foreign();
  storages_by_file()[shared.release()->key] = storage.get();
  return storage;
}

io::File nameless_file(int64_t nbytes) {
#ifdef __linux__
  io::File file(memfd_create("rushlight", MFD_CLOEXEC));  // which /dev/shm does not limit
#else
  const std::unique_ptr<FILE, int (*)(FILE*)> stream(std::tmpfile(), std::fclose);
  io::File file(stream ? fcntl(fileno(stream.get()), F_DUPFD_CLOEXEC, 0) : -1);
#endif
  io::check_call(file && ftruncate(file.descriptor(), nbytes) == 0);
  return file;
}

void share(const Tensor& input) {
  if (input.is_quantized() || !input.is_cpu()) {
    fail<NotImplementedError>("share_memory_: a ", input.dtype(), " tensor on ", input.device(),
                              " cannot be shared between processes; only ordinary CPU tensors can");
  }
  Storage& storage = input.untyped_storage();
  if (storage.nbytes() == 0 || shared_file_of(storage) != nullptr) return;
  storage.move_to(map_shared(nameless_file(storage.nbytes()), storage.nbytes()));
  storages_by_file()[shared_file_of(storage)->key] = &storage;
}

Tensor bytes_of_file(int64_t descriptor, int64_t nbytes) {
  io::File own(fcntl(static_cast<int>(descriptor), F_DUPFD_CLOEXEC, 0));
  io::check_call(static_cast<bool>(own));
  return make_tensor(map_shared(std::move(own), nbytes), contiguous_geometry(nbytes), uint8);
}

int64_t descriptor_of(const Tensor& input) {
  const SharedFile* shared = shared_file_of(input.untyped_storage());
  return shared != nullptr ? shared->file.descriptor() : -1;
}

}  // namespace

void register_shared_memory(OpTable& table) {
  table.add("_share_memory(input)", share, kFunction, "");
  table.add("_map_shared(descriptor, nbytes)", bytes_of_file, kFunction, "");
  table.add("_shared_descriptor(input)", descriptor_of, kFunction, "");
}

}  // namespace rushlight::python
