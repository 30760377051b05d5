// The move family's kernels, compiled once per element size.
#include "opforge/kernels/cuda/grid.cuh"
#include "opforge/kernels/cuda/move.h"
#include "opforge/kernels/cuda/move_plans.h"

namespace opforge::cuda {
namespace {

constexpr int kStagedPacks = 2;  // By each thread.

// out[row * inputs + k] = in[k][row]. A gather would read each input a word at a time, so a block
// stages `packs` whole packs of each in shared memory.
template <class W>
__global__ void __launch_bounds__(kMapThreads)
    interleave(W* out, int32_t rows, const Divisor packs,
               const __grid_constant__ Joined<W> source) {
  constexpr int V = kPackBytes / sizeof(W);
  __shared__ __align__(kPackBytes) W tile[kMapThreads * kStagedPacks * V];
  const int thread = threadIdx.x;
  const int inputs = source.inputs;
  const int pitch = static_cast<int>(packs.value) * V;
  const int begin = blockIdx.x * pitch;
  out += begin * inputs;
  if (rows - begin < pitch) {
    for (int i = thread; i < (rows - begin) * inputs; i += kMapThreads) {
      out[i] = source.in[i % inputs][begin + i / inputs];
    }
    return;
  }
  const int slots = static_cast<int>(packs.value) * inputs;
  Pack<W, V> staged[kStagedPacks];
  OPFORGE_UNROLL
  for (int u = 0; u < kStagedPacks; ++u) {
    int32_t input = least(u * kMapThreads + thread, slots - 1);
    const int pack = packs.split(input);
    staged[u] = load_pack<V>(source.in[input] + begin + pack * V);
  }
  OPFORGE_UNROLL
  for (int u = 0; u < kStagedPacks; ++u) {
    reinterpret_cast<Pack<W, V>*>(tile)[u * kMapThreads + thread] = staged[u];
  }
  __syncthreads();
  const int end = inputs * pitch;
  for (int slot = thread; slot < slots; slot += kMapThreads) {
    int32_t row = slot * V;
    int at = source.width.split(row) * pitch;
    at += row;
    Pack<W, V> pack;
    OPFORGE_UNROLL
    for (int j = 0; j < V; ++j) {
      pack.set(j, tile[at]);
      at += pitch;
      if (at >= end) at -= end - 1;
    }
    store_pack<V>(out + slot * V, pack);
  }
}

template <class W>
int launch_interleave(const JoinJob& job, LaunchTarget target) {
  const int packs = kMapThreads * kStagedPacks / static_cast<int>(job.inputs.size());
  const int64_t blocks = ceil_div(job.rows, packs * kPackBytes / sizeof(W));
  return launch_kernel(interleave<W>, blocks_of(blocks), kMapThreads, target,
                       static_cast<W*>(job.out), static_cast<int32_t>(job.rows), Divisor(packs),
                       Joined<W>(job));
}

}  // namespace

int launch(const WindowJob& job, LaunchTarget target) {
  int status = cudaSuccess;
  plan_window(job, [&](const auto& grid) { status = launch_grid(grid, target); });
  return status;
}

int launch(const JoinJob& job, LaunchTarget target) {
  int status = cudaSuccess;
  if (interleaves(job)) {
    visit_word(join_word_bytes(job),
               [&](auto word) { status = launch_interleave<decltype(word)>(job, target); });
  } else {
    plan_join(job, [&](const auto& grid) { status = launch_grid(grid, target); });
  }
  return status;
}

}  // namespace opforge::cuda
