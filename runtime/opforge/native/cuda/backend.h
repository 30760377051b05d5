// The native ops' work on a GPU, queued on the calling thread's stream. Only a CUDA build defines
// these.
#pragma once

#include "opforge/core/device.h"
#include "opforge/core/shape.h"

namespace opforge::native {

struct Contraction;
struct Products;
struct SearchJob;
struct SortJob;

// Floats. Every matrix must suit a BLAS.
void multiply_with_cublas(const Products& products, Device device);
// Both factors have one dtype, and the result has that or the type of the sums. See
// ContractionGrid.
void contract_with_grid(const Contraction& job, const Ints& points, const Ints& terms);
// Integers and bools, with any strides.
void multiply_with_grid(const Products& products, Device device);

void search_on_gpu(const SearchJob& job, Device device);
// The default is enough elements to fill any GPU. More rows wait their turn, which bounds the
// scratch.
void sort_on_gpu(const SortJob& job, Device device, int64_t most_at_once = int64_t{1} << 25);

}  // namespace opforge::native
