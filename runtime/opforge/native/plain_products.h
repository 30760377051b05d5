#pragma once

#include "opforge/native/products.h"

namespace opforge::native {

// On the CPU, with any strides: integers and bools of any size, and small matrices of floats.
void multiply_with_loops(const Products& products);

}  // namespace opforge::native
