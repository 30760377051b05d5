// CUDA's reduce kernels, run on the CPU: one block at a time, with a thread for each of its
// threads.
#include <barrier>
#include <thread>

#include "opforge/dispatch/passes.h"
#include "opforge/kernels/cuda/plans.h"
#include "support.h"

// These are CUDA's own names.
// NOLINTBEGIN(clang-diagnostic-reserved-*,readability-identifier-naming)
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __grid_constant__
#define __shared__ static

namespace opforge::cuda {
namespace {

struct Dim {
  int x;
  int y;
};
thread_local Dim threadIdx;
thread_local Dim blockIdx;
Dim blockDim;
std::barrier<> block_barrier(kReduceThreads);

void __syncthreads() { block_barrier.arrive_and_wait(); }

// The kernels shuffle with all threads of the block at once.
template <class T>
T __shfl_xor_sync(unsigned /*mask*/, T value, int distance) {
  static T values[kReduceThreads];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  values[thread] = value;
  __syncthreads();
  value = values[thread ^ distance];
  __syncthreads();
  return value;
}

}  // namespace
}  // namespace opforge::cuda
// NOLINTEND(clang-diagnostic-reserved-*,readability-identifier-naming)

#include "opforge/kernels/cuda/reduce_blocks.cuh"

namespace opforge::cuda {
namespace {

void run_blocks(const ReduceGeometry& g, int width, FunctionRef<void()> kernel) {
  blockDim = {width, kReduceThreads / width};
  std::vector<std::jthread> threads(kReduceThreads);
  for (int thread = 0; thread < kReduceThreads; ++thread) {
    threads[thread] = std::jthread([&, thread] {
      threadIdx = {thread % width, thread / width};
      for (int block = 0; block < g.tiles * g.pieces; ++block) {
        blockIdx = {block / g.pieces, block % g.pieces};
        kernel();
        __syncthreads();
      }
    });
  }
}

void launch(Path path, const ReducePlan& plan) {
  using F = Identity<float>;
  const F functor({});
  const ReduceGeometry& g = plan.geometry;
  const auto* in = static_cast<const Float16*>(plan.inputs[0].operand.data);
  if (path == Path::kRows) {
    run_blocks(g, g.lanes, [&] { reduce_rows<F, Combiner::kSum>(functor, g, plan.output, in); });
  } else if (path == Path::kColumns) {
    run_blocks(g, kReduceThreads / g.lanes,
               [&] { reduce_columns<F, Combiner::kSum>(functor, g, plan.output, in); });
  } else {
    run_blocks(g, kReduceThreads, [&] {
      reduce_general<F, 1>(functor, plan.combiner, g, plan.output, {{plan.inputs[0]}});
    });
  }
}

// Along the middle axis, of whole numbers, whose sum is exact in any order.
void expect_sums(Path path, const Shape& shape) {
  Values values(element_count(shape));
  Values expected(shape[0] * shape[2]);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<double>(i * 7 % 101);
    expected[i / (shape[1] * shape[2]) * shape[2] + i % shape[2]] += values[i];
  }
  const Tensor x = from_values(values, shape, float16);
  const Tensor result = allocate({shape[0], 1, shape[2]}, float32);
  const Source sources[] = {source(x)};
  const ReduceJob job = {
      Combiner::kSum, nullptr, float32, sources, shape, result, ReduceAxes(shape, result, &x)};
  ReducePlan plan;
  const Tensor partials = plan_reduce(job, path, plan);
  launch(path, plan);
  if (partials.defined()) job.finish(partials);
  EXPECT_EQ(values_of(result), expected) << text(shape);
}

TEST(CudaReduce, RowsOfAnyLengthAndAlignment) {
  for (const Shape& shape : {Shape{600, 3, 1}, Shape{9, 1029, 1}, Shape{2, 40001, 1}}) {
    expect_sums(Path::kRows, shape);
  }
}

TEST(CudaReduce, ColumnsOfWholePacks) {
  for (const Shape& shape : {Shape{1, 3001, 16}, Shape{2, 70, 264}, Shape{1, 2, 4104}}) {
    expect_sums(Path::kColumns, shape);
  }
}

struct WeighByPosition {
  using Inputs = Types<float, int64_t>;
  using Outputs = Types<float, float>;
  void operator()(float x, int64_t position, float& term, float& stored) const {
    stored = term = x * static_cast<float>(position);
  }
};

TEST(CudaReduce, TheGeneralKernelReadsPositionsAndStoresOtherResults) {
  const Shape shape = {2, 3};
  const Tensor x = from_values(Values{1, 2, 3, 4, 5, 6}, shape, float16);
  const Tensor positions = body::positions(shape, Ints{1}, Device::cpu());
  const Tensor result = allocate({2, 1}, float32);
  const Tensor stored = allocate(shape, bfloat16);
  const Source sources[] = {source(x), body::position_source(positions)};
  const Tensor* const sinks[] = {&stored};
  ReducePlan plan;
  plan_reduce({Combiner::kSum, nullptr, float32, sources, shape, result,
               ReduceAxes(shape, result, &x), sinks},
              Path::kGeneral, plan);
  run_blocks(plan.geometry, kReduceThreads, [&] {
    reduce_general<WeighByPosition, 3>({}, plan.combiner, plan.geometry, plan.output,
                                       {{plan.inputs[0], plan.inputs[1], plan.inputs[2]}});
  });
  EXPECT_EQ(values_of(result), (Values{8, 17}));
  EXPECT_EQ(values_of(stored), (Values{0, 2, 6, 0, 5, 12}));
}

TEST(CudaReduce, TheGeneralKernelTakesRowsAndColumns) {
  for (const Shape& shape : {Shape{2, 5001, 1}, Shape{130, 5, 1}, Shape{3, 301, 7}}) {
    expect_sums(Path::kGeneral, shape);
  }
}

}  // namespace
}  // namespace opforge::cuda
