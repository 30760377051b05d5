// The plans that the host makes for the kernels of maps, reductions and rows, and the table rows of
// those that were compiled ahead.
#pragma once

#include "opforge/core/index_fault.h"
#include "opforge/device/launch_target.h"
#include "opforge/kernels/combiner.h"
#include "opforge/kernels/cuda/operand.h"

namespace opforge::cuda {

enum class Path : uint8_t {
  kMap,
  kMapList,  // Many dense maps in one launch.
  // Reductions: of any operands, and two ways for one dense input.
  kStrided,
  kDenseRows,
  kDenseColumns,
  kRowProgram,
  kNests,
};

// A table of these ends with one whose variant is -1.
struct Launcher {
  int variant = -1;
  Path path = Path::kMap;
  Combiner combiner = Combiner::kSum;
  const Form* forms = nullptr;  // Of the inputs, then the outputs. A reduction lists no output.
  // Returns a cudaError_t. Null if the kernel is only likely to be needed, and not yet compiled.
  int (*launch)(const LaunchShape& shape, const void* arguments, LaunchTarget target) = nullptr;
};

template <class... X>
inline constexpr Form kForms[] = {form_of<X>()..., 0};

// A kernel's one parameter. The host knows its layout only at run time, and writes the parts one
// after the other. C++ has no empty arrays, so each has an item at least.
template <class Plan, class Described, int Count, class F>
struct KernelArguments {
  OPFORGE_INLINE F functor() const { return F(Constants{values, formats}); }

  Plan plan;
  Described operands[Count > 0 ? Count : 1];
  Scalar values[F::kValues > 0 ? F::kValues : 1];
  FloatFormat formats[F::kFormats > 0 ? F::kFormats : 1];
};

inline constexpr int kMostArgumentBytes = 32764;

// ---- Maps.

inline constexpr int kMapThreads = 256;

struct MapPlan {
  int64_t count = 0;
  int head = 0;  // The elements before the first output's first whole pack.
  // Whether the outputs are dense, and the inputs have runs of a pack or more.
  bool has_packs = true;
};

// The table of a list launch is as large as the other arguments leave room for. It starts with the
// number of maps. Each then has a word with its first block and its size, and one for each address.
OPFORGE_INLINE constexpr int list_words(int operands, int values, int formats) {
  const size_t others = operands * sizeof(Operand) + (values + 1) * sizeof(Scalar) +
                        (formats + 1) * sizeof(FloatFormat);
  return (kMostArgumentBytes - static_cast<int>(others)) / 8 - 1;
}

// ---- Reductions.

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
  Divisor tiles_per_slab;  // Path::kDenseColumns only.
};

struct ReduceInput {
  Operand operand;  // Its indexer covers the reduced axes.
  Indexer kept;
};

// Where a block's results go: the op's output, or the partials.
struct ReduceOutput {
  void* data = nullptr;
  Repr repr = Repr::kBool;
  FloatFormat format;
  Indexer indexer;
  int64_t piece_stride = 0;
};

struct ReducePlan {
  ReduceGeometry geometry;
  ReduceOutput output;
};

// ---- Rows.

inline constexpr int kRowThreads = 512;

// Some bits of a thread's index: `count` threads, a power of two, that lie 1 << shift apart.
struct Team {
  int count = 1;
  int shift = 0;
};

// The rows fall into families, whose members add to the same sums. Block (x, y) takes one group of
// a family's rows, `slots.count` at a time, and piece y of their tiles.
struct RowPlan {
  int64_t length = 0;
  int64_t rows = 0;
  int64_t family = 0;  // Its size.
  Divisor groups;      // In a family.
  int turns = 1;       // How often a block takes new rows.
  Team lanes;          // They share a row.
  Team slots;          // They have different rows.
  bool has_packs = false;
  int64_t tiles = 1;
  int tiles_per_piece = 1;
  int pieces = 1;
  // With several pieces, each step is a launch. Totals go by total, row and piece.
  int first_step = 0;
  int last_step = 0;
  uint64_t* totals = nullptr;
  IndexFault* fault = nullptr;
  const char* op = nullptr;
};

struct RowOperand {
  Operand operand;  // Its indexer runs along the row.
  Indexer rows;
  // A Summed output has a row for each block, with one sum for so many neighbouring elements.
  int64_t fold = 1;
};

// The elements of a row that a thread holds: as many as leave it without spills at kRowThreads.
OPFORGE_INLINE constexpr int held_elements(const Form* forms, int count, int inputs,
                                           uint32_t per_row, int keeps) {
  int bytes = 4 * keeps;
  for (int k = 0; k < count; ++k) {
    const bool is_held = k < inputs || (forms[k] & kSummedForm) != 0;
    if (is_held && (per_row >> k & 1) == 0) bytes += width_of(forms[k]);
  }
  return bytes <= 12 ? 16 : 8;
}

}  // namespace opforge::cuda
