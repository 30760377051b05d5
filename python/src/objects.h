// Tensors, dtypes and devices as Python objects.
#pragma once

#include <nanobind/nanobind.h>

#include "gil.h"
#include "opforge/core/error.h"
#include "opforge/core/tensor.h"

namespace opforge::python {

namespace nb = nanobind;

// Set when the module is loaded.
inline PyTypeObject* tensor_type = nullptr;

inline Tensor* as_tensor(PyObject* object) {
  return Py_IS_TYPE(object, tensor_type) ? nb::inst_ptr<Tensor>(object) : nullptr;
}

// None for an undefined tensor.
inline nb::object wrap(Tensor&& tensor) {
  if (!tensor.defined()) return nb::none();
  nb::object object = nb::inst_alloc(reinterpret_cast<PyObject*>(tensor_type));
  new (nb::inst_ptr<Tensor>(object)) Tensor(std::move(tensor));
  nb::inst_mark_ready(object);
  return object;
}

// Each dtype has one object.
nb::object wrap(DType dtype);

// An int, or a new UnknownSize.
nb::object wrap_size(int64_t size);
// A tuple of those.
nb::object wrap_shape(const Shape& shape);

// Takes a Device, or text such as "cpu", "cuda" or "cuda:1".
Device to_device_value(nb::handle device);

inline const char* type_of(PyObject* object) { return Py_TYPE(object)->tp_name; }

// What the package's Python half does for this one. It hands these in, with `set_helpers`.
struct Helpers {
  nb::handle as_tensor;             // (array)
  nb::handle get_items;             // (x, key), for a key with arrays.
  nb::handle set_items;             // (x, key, value), for such a key.
  nb::handle set_view;              // (x, key, value), for a basic key.
  nb::handle overwrite;             // (x, value, op's name), under a tape or a tracer.
  nb::handle built_in_derivatives;  // (), a loaded catalogue that makes them.
  nb::handle unknown_size;          // The class.
  nb::handle unknown_size_error;    // The class.
};
inline Helpers helpers;

template <class... Arguments>
nb::object call_helper(nb::handle function, const Arguments&... arguments) {
  return run_python([&] { return function(arguments...); });
}

// Raises the exception that is being handled in Python.
void raise_current_exception();

// For functions that Python calls without nanobind in between, to save its time.
template <class Body>
PyObject* guarded(Body body) {
  try {
    return body().release().ptr();
  } catch (...) {
    raise_current_exception();
    return nullptr;
  }
}

}  // namespace opforge::python
