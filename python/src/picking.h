// Indexing by a tensor of integers for each of the first axes, as in `x[i, j]`, for eager calls on
// the CPU. It works on the strides, so it costs what it picks, whatever the layout of x.
#pragma once

#include <span>

#include "objects.h"

namespace opforge::python {

// These give an undefined tensor, or false, for any other case and for any mistake. _indexing.py
// then does the work, or raises the error.
Tensor try_picking(const Tensor& x, std::span<PyObject* const> items);
bool try_putting(const Tensor& x, std::span<PyObject* const> items, PyObject* value);

// Whether a tape or a tracer may have to see what happens to it.
bool is_watched(const Tensor& x);

}  // namespace opforge::python
