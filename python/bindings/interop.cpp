#include "interop.h"

#include <rushlight/error.h>
#include <rushlight/linalg.h>
#include <unistd.h>

#include <cerrno>
#include <new>
#include <system_error>

#include "core/host.h"

namespace rushlight::python {
namespace {

// At exit, Python ends a daemon thread that asks for the lock by unwinding its stack, which would
// abort in the first destructor on the way. The thread waits for the process to end instead.
void take_interpreter_lock(void* thread_state) {
  struct ParkIfUnwinding {
    bool unwinding = true;
    ~ParkIfUnwinding() {
      while (unwinding) pause();  // NOLINT(bugprone-infinite-loop)
    }
  } guard;
  PyEval_RestoreThread(static_cast<PyThreadState*>(thread_state));
  guard.unwinding = false;
}

void raise(PyObject* type, const char* message) {
  // A message may quote bytes that are not UTF-8, such as an environment variable's.
  if (PyObject* text =
          PyUnicode_DecodeUTF8(message, static_cast<Py_ssize_t>(std::strlen(message)), "replace")) {
    PyErr_SetObject(type, text);
    Py_DECREF(text);
  }
}

}  // namespace

PyObject* out_of_memory_error() {
  static PyObject* const type =
      PyErr_NewExceptionWithDoc("rushlight.OutOfMemoryError", "A device has no room for a tensor.",
                                PyExc_RuntimeError, nullptr);
  return type;
}

PyObject* linalg_error() {
  static PyObject* const type = PyErr_NewExceptionWithDoc(
      "rushlight.linalg.LinAlgError",
      "A matrix is singular or not positive-definite, or an iteration did not converge.",
      PyExc_RuntimeError, nullptr);
  return type;
}

void raise_current_exception() noexcept {
  try {
    throw;
  } catch (const PythonError&) {  // NOLINT(bugprone-empty-catch): it is set already
  } catch (const IndexError& error) {
    raise(PyExc_IndexError, error.what());
  } catch (const ValueError& error) {
    raise(PyExc_ValueError, error.what());
  } catch (const TypeError& error) {
    raise(PyExc_TypeError, error.what());
  } catch (const OverflowError& error) {
    raise(PyExc_OverflowError, error.what());
  } catch (const NotImplementedError& error) {
    raise(PyExc_NotImplementedError, error.what());
  } catch (const BufferError& error) {
    raise(PyExc_BufferError, error.what());
  } catch (const OutOfMemoryError& error) {
    raise(out_of_memory_error(), error.what());
  } catch (const linalg::LinAlgError& error) {
    raise(linalg_error(), error.what());
  } catch (const std::system_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrno(PyExc_OSError);
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    raise(PyExc_RuntimeError, error.what());
  } catch (...) {
    for (;;) pause();  // only the end of a daemon thread unwinds as anything else; see above
  }
}

std::string_view text_of(PyObject* string) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string, &size);
  if (text == nullptr) throw PythonError{};
  return {text, static_cast<size_t>(size)};
}

Object find_helper(const char* module, const char* name) {
  return attribute(Object(PyImport_ImportModule(module)).get(), name);
}

Object call_helper(const char* module, const char* name, PyObject* argument) {
  return Object(PyObject_CallFunctionObjArgs(find_helper(module, name).get(), argument, nullptr));
}

PyTypeObject* make_type(const char* name, size_t size, unsigned long flags,
                        std::vector<PyType_Slot> slots, PyTypeObject* base) {
  slots.push_back({0, nullptr});
  PyType_Spec spec{name, static_cast<int>(size), 0,
                   static_cast<unsigned>(flags | Py_TPFLAGS_DEFAULT), slots.data()};
  return reinterpret_cast<PyTypeObject*>(
      Object(PyType_FromSpecWithBases(&spec, as_object(base))).release());
}

void install_host_hooks() {
  host_hooks.suspend = []() -> void* { return PyEval_SaveThread(); };
  host_hooks.resume = take_interpreter_lock;
  host_hooks.poll_interrupt = [] { checked(PyErr_CheckSignals()); };
  host_hooks.warn = [](const std::string& message) {
    // An exception may be on its way already, and it comes first.
    PyObject* type = nullptr;
    PyObject* value = nullptr;
    PyObject* traceback = nullptr;
    PyErr_Fetch(&type, &value, &traceback);
    const int status = PyErr_WarnEx(PyExc_UserWarning, message.c_str(), 1);
    if (type != nullptr) PyErr_Restore(type, value, traceback);
    checked(status);
  };
}

}  // namespace rushlight::python
