// Runs an op on PyTorch's tensors, and into new ones of PyTorch's.
#pragma once

#include "catalogues.h"
#include "torch_abi.h"

namespace opforge::python::torch {

// The call's tensors in order, without the absent ones.
using Handles = SmallVector<Handle, 4>;

// The op's inputs and then its attributes. A backward op has one more value: a list with a flag for
// each gradient that it can give.
using Values = std::span<PyObject* const>;

class Kernel {
 public:
  // `own_attrs(values)` converts the attributes, or is None. `note_writes(tensors)` tells autograd.
  Kernel(const Descriptor& descriptor, nb::handle own_attrs, nb::handle note_writes);

  const Op& op() const { return descriptor_.op; }
  bool is_backward() const { return op().outputs[0].gradient_of >= 0; }

  // Its results have the form that the op's schema gives.
  nb::object compute(Values values, const Handles& handles) const;
  nb::object compute(const nb::list& values) const;

 private:
  nb::object run(Values values, const Handles& handles) const;
  Tensor input(size_t slot, const Handle& handle) const;
  void note_writes(Values values) const;

  Descriptor descriptor_;
  nb::object own_attrs_;
  nb::object note_writes_;
  Ints updated_;  // The inputs that outputs overwrite.
};

// What `compute` raises in place of MemoryError.
inline nb::handle out_of_memory;

// Calls `visit` for each tensor of an input's value: None, a tensor, or a list or tuple of them.
template <class Visit>
void each_tensor(PyObject* value, Visit visit) {
  if (!PyList_Check(value) && !PyTuple_Check(value))
    return value == Py_None ? void() : visit(value);
  for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(value); ++i)
    visit(PySequence_Fast_GET_ITEM(value, i));
}

void bind_eager_calls(nb::module_& module);

}  // namespace opforge::python::torch
