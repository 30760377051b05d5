// The native kernels that need no library.
#include "opforge/device/queue.h"
#include "opforge/kernels/cuda/grid.cuh"
#include "opforge/native/cuda/backend.h"
#include "opforge/native/cuda/contraction_grid.h"
#include "opforge/native/cuda/product_grid.h"
#include "opforge/native/search.h"

namespace opforge::native {

void multiply_with_grid(const Products& products, Device device) {
  const Queue queue(device);
  visit_exact_type(products.dtype, [&](auto type) {
    queue.check(cuda::launch_grid(ProductGrid<decltype(type)>(products), queue.target()));
  });
}

void contract_with_grid(const Contraction& job, const Ints& points, const Ints& terms) {
  const Queue queue(job.device);
  const auto launch = [&](auto factor, auto result) {
    using Grid = ContractionGrid<decltype(factor), decltype(result)>;
    queue.check(cuda::launch_grid(Grid(job, points, terms), queue.target()));
  };
  const auto launch_half = [&](auto half) {
    job.operands[kResult].dtype == job.type ? launch(half, float{}) : launch(half, half);
  };
  const Repr repr = job.operands[kLeft].dtype.repr();
  if (repr == Repr::kFloat16) return launch_half(Float16{});
  if (repr == Repr::kBfloat16) return launch_half(Bfloat16{});
  repr == Repr::kFloat32 ? launch(float{}, float{}) : launch(double{}, double{});
}

void search_on_gpu(const SearchJob& job, Device device) {
  const Queue queue(device);
  visit_unsigned(job.values.dtype().bytes(), [&](auto code) {
    queue.check(cuda::launch_grid(Search<decltype(code)>(job), queue.target()));
  });
}

}  // namespace opforge::native
