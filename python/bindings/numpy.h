// Exchange with NumPy, through the buffer protocol. Only `to_numpy` imports NumPy.
#pragma once

#include <rushlight/tensor.h>

#include "interop.h"

namespace rushlight::python {

bool is_numpy_array(PyObject* object);
bool is_numpy_number(PyObject* object);

/// A tensor over an array's own memory. Throws if its dtype or layout cannot be shared.
Tensor from_numpy(PyObject* array);
/// A tensor with the values of any numeric array or NumPy scalar, sharing memory where it can.
Tensor tensor_from_array(PyObject* array);
/// An array over a CPU tensor's own memory.
Object to_numpy(const Tensor& tensor);

enum class Lender : uint8_t { Array, Buffer };
/// Says, once for each kind of lender, that writes to such a tensor will not reach the lender.
Tensor warned_if_read_only(Tensor tensor, Lender lender);

}  // namespace rushlight::python
