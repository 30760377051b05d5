// The bodies of the built-in catalogue's `native` ops. Their outputs may arrive shape-only.
#pragma once

#include "opforge/core/op.h"

namespace opforge::native {

// One output per axis of the input, with the coordinates of the elements that are not zero.
void true_coordinates(const Call& call);

// NumPy's matmul of two inputs.
void matrix_product(const Call& call);

// matmul, summed to the batch of a third input, without a matrix for each term of that sum.
void summed_matrix_product(const Call& call);

// The indices that sort the input, stably. Attributes: axis, descending. NaN is the greatest value.
void sorting_order(const Call& call);

// The first indices of that order. Attributes: how many, axis, descending.
void leading_order(const Call& call);

// Where each element of the second input belongs in the first, which is sorted. Attribute: side.
void insertion_points(const Call& call);

}  // namespace opforge::native
