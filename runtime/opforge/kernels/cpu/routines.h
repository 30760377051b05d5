// The hand-written loops that all ops share. routines.cc is compiled once per instruction set.
#pragma once

#include "opforge/kernels/combiner.h"
#include "opforge/kernels/functor.h"

namespace opforge::cpu {

// `count` is a multiple of kGranule. The format is that of the narrow side, if there is one.
using ConvertLoop = void (*)(void* to, const void* from, size_t count, const FloatFormat& format);

struct Folds {
  // results[r] is the reduction of values[r * length] to values[(r + 1) * length - 1].
  void (*rows)(void* results, const void* values, size_t rows, size_t length);
  // totals[i] takes in values[i].
  void (*columns)(void* totals, const void* values, size_t count);
};

// out[r * inputs + k] = in[k][first_row + r].
using InterleaveLoop = void (*)(void* out, const void* const* in, size_t inputs, size_t first_row,
                                size_t rows);

struct Routines {
  ConvertLoop convert[kMachineReprs][kMachineReprs];  // To, from.
  ConvertLoop round_to_odd[kMachineReprs];
  ConvertLoop widen[kNarrowReprs];   // To float32.
  ConvertLoop narrow[kNarrowReprs];  // From float32.
  Folds folds[kCombiners][kMachineReprs];
  InterleaveLoop interleave[4];  // By the logarithm of the element size.
  // A copy that bypasses the cache. `to` is 16-byte aligned.
  void (*stream)(void* to, const void* from, size_t bytes);
};

// Those of the current instruction set.
const Routines& routines();

}  // namespace opforge::cpu
