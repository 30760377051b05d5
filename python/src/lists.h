// An element-wise op, called with lists of tensors.
#pragma once

#include "objects.h"
#include "opforge/core/op.h"

namespace opforge::python {

// The inputs, the attributes and `out`; null where none was given.
using Values = std::span<PyObject* const>;

inline bool is_list(PyObject* value) {
  return value != nullptr && (PyList_Check(value) || PyTuple_Check(value));
}

inline bool has_list(const Op& op, Values values) {
  return std::any_of(values.begin(), values.begin() + std::ssize(op.inputs), is_list);
}

// Gives a list for the output, or a tuple of lists for several.
nb::object call_on_lists(const Op& op, Values values);

}  // namespace opforge::python
