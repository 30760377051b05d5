// The plans that the host makes for map and reduce kernels, and the table rows that launch them.
#pragma once

#include "opforge/device/launch_target.h"
#include "opforge/kernels/combiner.h"
#include "opforge/kernels/cuda/operand.h"
#include "opforge/kernels/functor.h"

namespace opforge::cuda {

// The general kernel takes any dtypes and strides. The others are direct: compiled for one set of
// stored types, which they move 16 bytes at a time.
enum class Path : uint8_t { kGeneral, kPacks, kRows, kColumns };

// In a table, a variant's general launcher follows its direct ones.
struct Launcher {
  int variant;
  Path path;
  const Repr* storage;  // Of a direct kernel's operands.
  // Returns a cudaError_t. `plan` is a MapPlan or a ReducePlan.
  int (*launch)(const void* plan, const Constants& constants, LaunchTarget target);
};

template <class... T>
inline constexpr Repr kStorage[] = {storage_repr<T>()...};

inline constexpr int kMapThreads = 256;

struct MapPlan {
  int64_t count = 0;
  Operand operands[kMaxOperands];  // Inputs, then outputs.
};

inline constexpr int kReduceThreads = 512;
inline constexpr int kReduceUnroll = 4;  // Packs that a thread loads before it uses the first.

// Elements are (outer, length, inner); there are outer * inner outputs. Block (x, y) reduces piece
// y of tile x of the outputs. It depends on shape and alignment alone, never on the GPU.
struct ReduceGeometry {
  int64_t outputs = 0;
  int64_t length = 0;
  int64_t inner = 1;
  int64_t piece = 0;
  int pieces = 1;
  int lanes = 1;  // Threads that share one output: a power of two.
  int64_t tiles = 0;
  Divisor tiles_per_slab;  // Path::kColumns only.
};

struct ReduceInput {
  Operand operand;  // Its indexer covers the reduced axes.
  Indexer kept;
};

// Where a block's results go: the op's output, or the partials.
struct ReduceOutput {
  Operand operand;
  int64_t piece_stride = 0;
};

struct ReducePlan {
  Combiner combiner = Combiner::kSum;
  ReduceGeometry geometry;
  ReduceOutput output;
  ReduceInput inputs[kMaxOperands];  // The sources, then the sinks.
};

}  // namespace opforge::cuda
