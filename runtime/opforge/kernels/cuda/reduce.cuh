// The reduce family's kernels. No atomics: a split reduction writes partials, and another launch
// combines them in a fixed order.
#pragma once

#include "opforge/kernels/cuda/entry.cuh"

namespace opforge::cuda {

template <class F>
using TotalOf = NthType<0, typename F::Outputs>;

// Once for each result, so it may switch on the dtype. That spares a kernel for each.
template <class T>
__device__ __attribute__((noinline)) void store_total(const ReduceOutput& out, int64_t output,
                                                      T total) {
  const int64_t offset = out.indexer.offset(output) + blockIdx.y * out.piece_stride;
  store_element(out.data, offset, out.repr, out.format, total);
}

template <class F, class Forms>
struct ReduceKernel {
  using Arguments = KernelArguments<ReducePlan, ReduceInput, Forms::kCount, F>;
  static constexpr int kThreads = kReduceThreads;
};

// Any strides. Neighbouring threads take neighbouring memory: lanes if inner is 1, else outputs.
template <class F, class... X, Combiner C>
struct Grid<Path::kStrided, F, Types<X...>, Types<>, C> : ReduceKernel<F, Types<X...>> {
  using Arguments = typename ReduceKernel<F, Types<X...>>::Arguments;
  using T = TotalOf<F>;

  template <size_t... I>
  __device__ __forceinline__ static T lane_total(const Arguments& arguments,
                                                 [[maybe_unused]] int64_t output, int lane,
                                                 std::index_sequence<I...> /*inputs*/) {
    const F functor = arguments.functor();
    const ReduceGeometry& g = arguments.plan.geometry;
    const ReduceInput* in = arguments.operands;
    [[maybe_unused]] const int64_t bases[] = {in[I].kept.offset(output)..., 0};
    const int64_t end = least(g.length, (blockIdx.y + 1) * g.piece);
    T total = identity<T>(C);
    OPFORGE_NO_UNROLL
    for (int64_t i = blockIdx.y * g.piece + lane; i < end; i += g.lanes) {
      T term;
      functor(value_of<NthType<I, typename F::Inputs>, X>(
                  load<X>(in[I].operand.data, bases[I] + in[I].operand.indexer.offset(i)),
                  in[I].operand)...,
              term);
      total = combine(C, total, term);
    }
    return total;
  }

  __device__ __forceinline__ static void run(const Arguments& arguments) {
    const ReduceGeometry& g = arguments.plan.geometry;
    const int thread = threadIdx.x;
    const int width = kReduceThreads / g.lanes;
    const int lane = g.inner == 1 ? thread % g.lanes : thread / width;
    const int64_t output =
        int64_t{blockIdx.x} * width + (g.inner == 1 ? thread / g.lanes : thread % width);
    T total = output < g.outputs
                  ? lane_total(arguments, output, lane, std::index_sequence_for<X...>())
                  : identity<T>(C);
    __shared__ T shared[kReduceThreads];
    const int lane_step = g.inner == 1 ? 1 : width;
    OPFORGE_NO_UNROLL
    for (int half = g.lanes / 2; half > 0; half /= 2) {
      if (lane >= half && lane < 2 * half) shared[thread] = total;
      __syncthreads();
      if (lane < half) total = combine(C, total, shared[thread + half * lane_step]);
    }
    if (lane == 0 && output < g.outputs) store_total(arguments.plan.output, output, total);
  }
};

template <class F, class X>
__device__ __forceinline__ TotalOf<F> direct_value(const F& functor, X stored) {
  TotalOf<F> value;
  functor(widen<NthType<0, typename F::Inputs>>(stored), value);
  return value;
}

// Combines the totals of a row's lanes, which are threadIdx.x. Lane 0 gets the result.
template <Combiner C, class T>
__device__ __forceinline__ T combine_lanes(T total) {
  using Shuffled = std::conditional_t<sizeof(T) < 4, int, T>;
  const int lanes = blockDim.x;
  for (int distance = least(lanes, 32) / 2; distance > 0; distance /= 2) {
    total = combine(C, total, static_cast<T>(__shfl_xor_sync(~0U, Shuffled(total), distance)));
  }
  if (lanes <= 32) return total;
  __shared__ T warps[kReduceThreads / 32];
  const int warp = (threadIdx.y * lanes + threadIdx.x) / 32;
  if (threadIdx.x % 32 == 0) warps[warp] = total;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int other = 1; other < lanes / 32; ++other) total = combine(C, total, warps[warp + other]);
  }
  return total;
}

// One dense input, with inner = 1. blockDim.x lanes share a piece of a row; blockDim.y rows.
template <class F, Combiner C, class X>
__device__ __forceinline__ void reduce_rows(const F& functor, const ReduceGeometry& g,
                                            const ReduceOutput& out, const X* in) {
  constexpr int V = kPackBytes / sizeof(X);
  const int lane = threadIdx.x;
  const int lanes = blockDim.x;
  const int64_t row = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  const int64_t begin = blockIdx.y * g.piece;
  const int count = row < g.outputs ? static_cast<int>(least(g.piece, g.length - begin)) : 0;
  in += row * g.length + begin;
  const int head = head_of(in, sizeof(X), V, count);
  const int packs = static_cast<unsigned>(count - head) / V;
  auto total = identity<TotalOf<F>>(C);
  OPFORGE_NO_UNROLL
  for (int p = lane; p < packs; p += kReduceUnroll * lanes) {
    Pack<X, V> x[kReduceUnroll];
    OPFORGE_UNROLL
    for (int u = 0; u < kReduceUnroll; ++u) {
      if (p + u * lanes < packs) x[u] = load_pack<V>(in + head + (p + u * lanes) * V);
    }
    OPFORGE_UNROLL
    for (int u = 0; u < kReduceUnroll; ++u) {
      if (p + u * lanes >= packs) break;
      auto part = direct_value(functor, x[u].get(0));
      OPFORGE_UNROLL
      for (int j = 1; j < V; ++j) part = combine(C, part, direct_value(functor, x[u].get(j)));
      total = combine(C, total, part);
    }
  }
  OPFORGE_NO_UNROLL
  for (int k = lane; k < count - packs * V; k += lanes) {
    total = combine(C, total, direct_value(functor, in[k < head ? k : k + packs * V]));
  }
  total = combine_lanes<C>(total);
  if (lane == 0 && row < g.outputs) store_total(out, row, total);
}

// One dense input, with rows of whole, aligned packs. A thread owns one pack's columns, and
// blockDim.y lanes walk down a piece.
template <class F, Combiner C, class X>
__device__ __forceinline__ void reduce_columns(const F& functor, const ReduceGeometry& g,
                                               const ReduceOutput& out, const X* in) {
  using T = TotalOf<F>;
  constexpr int V = kPackBytes / sizeof(X);
  int32_t slab = blockIdx.x;
  const int64_t column = (int64_t{g.tiles_per_slab.split(slab)} * blockDim.x + threadIdx.x) * V;
  const int64_t begin = blockIdx.y * g.piece;
  const int rows = column < g.inner ? static_cast<int>(least(g.piece, g.length - begin)) : 0;
  const int lanes = blockDim.y;
  in += (slab * g.length + begin) * g.inner + column;
  T totals[V];
  OPFORGE_UNROLL
  for (int j = 0; j < V; ++j) totals[j] = identity<T>(C);
  OPFORGE_NO_UNROLL
  for (int row = threadIdx.y; row < rows; row += kReduceUnroll * lanes) {
    Pack<X, V> x[kReduceUnroll];
    OPFORGE_UNROLL
    for (int u = 0; u < kReduceUnroll; ++u) {
      if (row + u * lanes < rows) x[u] = load_pack<V>(in + (row + u * lanes) * g.inner);
    }
    OPFORGE_UNROLL
    for (int u = 0; u < kReduceUnroll; ++u) {
      if (row + u * lanes >= rows) break;
      OPFORGE_UNROLL
      for (int j = 0; j < V; ++j) {
        totals[j] = combine(C, totals[j], direct_value(functor, x[u].get(j)));
      }
    }
  }
  __shared__ T shared[V][kReduceThreads];
  const int thread = threadIdx.y * blockDim.x + threadIdx.x;
  OPFORGE_NO_UNROLL
  for (int half = kReduceThreads / 2; half >= blockDim.x; half /= 2) {
    if (thread >= half && thread < 2 * half) {
      OPFORGE_UNROLL
      for (int j = 0; j < V; ++j) shared[j][thread] = totals[j];
    }
    __syncthreads();
    if (thread < half) {
      OPFORGE_UNROLL
      for (int j = 0; j < V; ++j) totals[j] = combine(C, totals[j], shared[j][thread + half]);
    }
  }
  if (threadIdx.y != 0 || column >= g.inner) return;
  // Through shared memory, so that one rolled loop holds the large code of a store.
  OPFORGE_UNROLL
  for (int j = 0; j < V; ++j) shared[j][thread] = totals[j];
  OPFORGE_NO_UNROLL
  for (int j = 0; j < V; ++j) store_total(out, slab * g.inner + column + j, shared[j][thread]);
}

template <Path P, class F, class X, Combiner C>
requires(P == Path::kDenseRows || P == Path::kDenseColumns) struct Grid<P, F, Types<X>, Types<>, C>
    : ReduceKernel<F, Types<X>> {
  __device__ __forceinline__ static void run(
      const typename ReduceKernel<F, Types<X>>::Arguments& arguments) {
    const auto& [geometry, output] = arguments.plan;
    const auto* in = static_cast<const X*>(arguments.operands[0].operand.data);
    if constexpr (P == Path::kDenseRows) {
      reduce_rows<F, C>(arguments.functor(), geometry, output, in);
    } else {
      reduce_columns<F, C>(arguments.functor(), geometry, output, in);
    }
  }
};

}  // namespace opforge::cuda
