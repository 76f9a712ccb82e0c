// DLPack capsules, other libraries' device memory, and tensors to and from raw bytes.
#include <dlpack/dlpack.h>
#include <rushlight/dlpack.h>

#include <bit>
#include <cstring>
#include <memory>

#include "core/gpu_memory.h"
#include "core/tensors.h"
#include "graph/history.h"
#include "numpy.h"
#include "op_object.h"
#include "tensor_object.h"

namespace rushlight::python {
namespace {

// A consumer renames the capsule, to show that it has taken over the struct.
template <class Managed>
struct Capsule {
  static constexpr bool kVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
  static constexpr const char* kFresh = kVersioned ? "dltensor_versioned" : "dltensor";
  static constexpr const char* kUsed = kVersioned ? "used_dltensor_versioned" : "used_dltensor";

  static Managed* contents(PyObject* capsule) {
    return PyCapsule_IsValid(capsule, kFresh) != 0
               ? static_cast<Managed*>(PyCapsule_GetPointer(capsule, kFresh))
               : nullptr;
  }

  static Object pack(Managed* managed) {
    // Any thread may call the deleter, and freeing the memory may release a Python object.
    static const auto plain_deleter = managed->deleter;
    managed->deleter = [](Managed* self) {
      if (Py_IsInitialized() == 0) return;
      const PyGILState_STATE state = PyGILState_Ensure();
      plain_deleter(self);
      PyGILState_Release(state);
    };
    PyObject* capsule = PyCapsule_New(managed, kFresh, [](PyObject* self) {
      if (Managed* unused = contents(self)) unused->deleter(unused);
    });
    if (capsule == nullptr) managed->deleter(managed);
    return Object(capsule);
  }

  // Undefined unless the capsule is a fresh one of this kind.
  static Tensor unpack(PyObject* capsule) {
    Managed* managed = contents(capsule);
    if (managed == nullptr) return {};
    Tensor tensor = from_dlpack(managed);
    PyCapsule_SetName(capsule, kUsed);
    return tensor;
  }
};

HostObject to_capsule(const Tensor& input, bool versioned, bool copied) {
  // The older struct cannot say that memory is read-only.
  if (!versioned) claim_memory("to_dlpack", input);
  if (!versioned) return result(Capsule<DLManagedTensor>::pack(to_dlpack(input)));
  DLManagedTensorVersioned* managed = to_dlpack_versioned(input);
  if (copied) managed->flags |= DLPACK_FLAG_BITMASK_IS_COPIED;
  return result(Capsule<DLManagedTensorVersioned>::pack(managed));
}

Tensor from_capsule(HostObject capsule) {
  Tensor tensor = Capsule<DLManagedTensorVersioned>::unpack(object_of(capsule));
  if (!tensor.defined()) tensor = Capsule<DLManagedTensor>::unpack(object_of(capsule));
  if (!tensor.defined())
    fail("from_dlpack received an invalid capsule (", type_name(object_of(capsule)),
         "); give an object with __dlpack__, or a capsule that has not been used");
  if (tensor.is_cpu()) tensor.untyped_storage().allow_copy_on_write();
  return tensor;
}

Tensor from_device_memory(HostObject owner, int64_t address, DType dtype, IntList shape,
                          IntList strides, bool read_only) {
  const auto on_release = [kept = std::make_shared<Object>(Object::borrow(object_of(owner)))] {};
  return from_device_blob(
      {std::bit_cast<void*>(address), dtype, shape.copy(), strides.copy(), on_release, read_only},
      kCuda);
}

// Returns whether the memory is read-only.
bool expose(const Tensor& input) {
  input.untyped_storage().mark_exposed();
  return input.untyped_storage().is_read_only();
}

struct Borrowed {
  ~Borrowed() { PyBuffer_Release(&view); }
  Py_buffer view{};
};

Tensor frombuffer(HostObject buffer, DType dtype, int64_t count, int64_t offset,
                  bool requires_grad) {
  if (PyObject_CheckBuffer(object_of(buffer)) == 0)
    fail<ValueError>("frombuffer: ", type_name(object_of(buffer)),
                     " does not implement Python buffer protocol; give bytes or an array");
  auto borrowed = std::make_shared<Borrowed>();
  const Py_buffer& view = borrowed->view;
  checked(PyObject_GetBuffer(object_of(buffer), &borrowed->view, PyBUF_SIMPLE));
  if (count == 0 || offset < 0 || offset >= view.len)
    fail<ValueError>("frombuffer: count ", count, " at offset ", offset,
                     " selects nothing from a buffer of ", view.len, " bytes");
  const int64_t size = element_size(dtype);
  const int64_t left = view.len - offset;
  if (count < 0 ? left % size != 0 : count > left / size)
    fail<ValueError>("frombuffer: the ", left, " bytes after the offset must ",
                     count < 0 ? "be a multiple of " : join({"hold ", count, " times "}), size,
                     ", the size of ", dtype);
  if (count < 0) count = left / size;
  std::byte* data = static_cast<std::byte*>(view.buf) + offset;
  const Tensor tensor = from_blob({data, dtype, {count}, {}, [borrowed] {}, view.readonly != 0});
  tensor.untyped_storage().allow_copy_on_write();
  return warned_if_read_only(tensor, Lender::Buffer).requires_grad_(requires_grad);
}

Tensor from_bytes(HostObject bytes, int64_t start) {
  char* data = nullptr;
  Py_ssize_t size = 0;
  checked(PyBytes_AsStringAndSize(object_of(bytes), &data, &size));
  start = std::clamp<int64_t>(start, 0, size);
  Tensor tensor = empty(size - start, {uint8, kCpu});
  std::memcpy(tensor.data_ptr(), data + start, size - start);
  return tensor;
}

HostObject to_bytes(const Tensor& input) {
  const Tensor host = input.detach().cpu().contiguous();
  return result(Object(PyBytes_FromStringAndSize(reinterpret_cast<const char*>(host.data_ptr()),
                                                 host.numel() * host.element_size())));
}

}  // namespace

void register_exchange(OpTable& table) {
  table.add("frombuffer(buffer, *, dtype, count=-1, offset=0, requires_grad=False)", frombuffer,
            kFunction | kUnseen, "A vector over a buffer's memory, starting offset bytes in.");
  table.add("_to_dlpack(input, versioned=False, copied=False)", to_capsule, kFunction, "");
  table.add("_from_dlpack(capsule)", from_capsule, kFunction, "");
  table.add("_from_device_memory(owner, address, dtype, shape, strides, read_only)",
            from_device_memory, kFunction, "");
  table.add("_expose(input)", expose, kFunction, "");
  table.add("_has_true_addresses(device)", has_true_addresses, kFunction, "");
  table.add(
      "_wait_for_stream(device, stream)",
      [](Device device, int64_t stream) { wait_for_stream(device, stream); }, kFunction, "");
  table.add("_from_bytes(data, start=0)", from_bytes, kFunction, "");
  table.add("_to_bytes(input)", to_bytes, kFunction, "");
  table.add("_may_overlap(input, other)", may_overlap, kFunction, "");
  table.add(
      "_storage_id(input)",
      [](const Tensor& input) { return reinterpret_cast<uintptr_t>(&input.untyped_storage()); },
      kFunction, "");
}

}  // namespace rushlight::python
