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

// Calls a function of the package's Python half, as in call_package("_arrays", "asarray", x).
template <class... Arguments>
nb::object call_package(const char* module, const char* name, const Arguments&... arguments) {
  const nb::object function = nb::module_::import_(text("opforge.", module).c_str()).attr(name);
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
