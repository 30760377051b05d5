// The hand-written loops that all ops share. routines.cc is compiled once per instruction set.
#pragma once

#include "opforge/kernels/combiner.h"
#include "opforge/kernels/functor.h"

namespace opforge::cpu {

// `count` is a multiple of kGranule. The format is that of the narrow side, if there is one.
using ConvertLoop = void (*)(void* to, const void* from, size_t count, const FloatFormat& format);

// results[r] is the reduction of values[r * length] to values[(r + 1) * length - 1].
using RowsLoop = void (*)(void* results, const void* values, size_t rows, size_t length,
                          bool prefetch);

// With `prefetch`, these ask for the memory that follows the values.
struct Folds {
  RowsLoop rows;
  // totals[i] takes in values[i].
  void (*columns)(void* totals, const void* values, size_t count, bool prefetch);
};

// out[r * inputs + k] = in[k][first_row + r].
using InterleaveLoop = void (*)(void* out, const void* const* in, size_t inputs, size_t first_row,
                                size_t rows);

// Evenly spaced runs of elements. Strides count elements.
struct Runs {
  int64_t length;
  int64_t stride;
  int64_t count;
  int64_t spacing;  // From one run's start to the next's.
};

// Copies the runs, one after the other, to contiguous memory.
using GatherLoop = void (*)(void* to, const void* from, const Runs& runs);

// The same for runs whose spacing is 1, to places that lie `pitch` elements apart.
using TransposeLoop = void (*)(void* to, int64_t pitch, const void* from, const Runs& runs);

struct Routines {
  ConvertLoop convert[kMachineReprs][kMachineReprs];  // To, from.
  ConvertLoop round_to_odd[kMachineReprs];
  ConvertLoop widen[kNarrowReprs];   // To float32.
  ConvertLoop narrow[kNarrowReprs];  // From float32.
  Folds folds[kCombiners][kMachineReprs];
  // From float16 and bfloat16 to float32, for rows of a granule or more.
  RowsLoop sum_half_rows[2];
  // The index of the first value that is NaN or equal to `*wanted`. There must be one.
  size_t (*find[kMachineReprs])(const void* values, size_t count, const void* wanted);
  // Whether all lie in [low, high).
  bool (*lie_within)(const int64_t* indices, size_t count, int64_t low, int64_t high);
  // These three go by the logarithm of the element size.
  InterleaveLoop interleave[4];
  GatherLoop gather[4];
  TransposeLoop transpose[4];
  // Like gather, but of the elements' offsets.
  void (*list_offsets)(int64_t* to, int64_t first, const Runs& runs);
  // A copy that bypasses the cache. `to` is 16-byte aligned.
  void (*stream)(void* to, const void* from, size_t bytes);
};

// Those of the current instruction set.
const Routines& routines();

}  // namespace opforge::cpu
