// What the CPU's driver hands to a compiled kernel with subscripts, and what that calls back.
#pragma once

#include "opforge/kernels/nest.h"

namespace opforge::cpu {

inline constexpr int kNestLanes = 512;  // The most values of a variable that run side by side.

class Stager;  // Converts between an operand's dtype and the kernel's.

// Some of one nest's tasks.
struct NestTasks {
  const NestOperand* operands;
  const Stager* const* stagers;
  const FaultSite* sites;
  const int64_t* batch;  // Its sizes, the innermost first.
  int batch_rank;
  int nest;
  const int64_t* extents;
  int lanes;  // The last extent counts blocks of so many values.
  int parts;
  int worker = 0;
  int64_t begin = 0;
  int64_t end = 0;
};

using NestLoop = void (*)(const Constants& constants, const NestTasks& tasks);

// These move `count` values of the kernel's type, which have room up to a multiple of kGranule.
void load_lanes(const Stager& stager, void* to, int64_t offset, int64_t step, int count);
void store_lanes(const Stager& stager, const void* from, int64_t offset, int64_t step, int count);
// An offset may be kNowhere, which reads as zero and is not written.
void gather_lanes(const Stager& stager, void* to, const int64_t* offsets, int count);

}  // namespace opforge::cpu
