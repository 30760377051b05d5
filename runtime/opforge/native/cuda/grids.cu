// The native kernels that need no library.
#include "opforge/device/queue.h"
#include "opforge/kernels/cuda/grid.cuh"
#include "opforge/native/cuda/backend.h"
#include "opforge/native/cuda/product_grid.h"
#include "opforge/native/search.h"

namespace opforge::native {

void multiply_with_grid(const Products& products, Device device) {
  const Queue queue(device);
  visit_exact_type(products.dtype, [&](auto type) {
    queue.check(cuda::launch_grid(ProductGrid<decltype(type)>(products), queue.target()));
  });
}

void search_on_gpu(const SearchJob& job, Device device) {
  const Queue queue(device);
  visit_unsigned(job.values.dtype().bytes(), [&](auto code) {
    queue.check(cuda::launch_grid(Search<decltype(code)>(job), queue.target()));
  });
}

}  // namespace opforge::native
