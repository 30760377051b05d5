// What lets the CPU use indices where they lie.
#pragma once

#include "opforge/kernels/jobs.h"

namespace opforge::cpu {

// Whether every index lies in [0, size).
bool all_within(std::span<const int64_t> indices, int64_t size);

// Like run, but gives up half way, with false, at an index outside the table.
bool run_if_within(const IndexJob& job);

}  // namespace opforge::cpu
