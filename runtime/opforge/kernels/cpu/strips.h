// A transposed input passes through a Panel of whole rows, which must fit the L2 cache. So a map
// with longer rows is cut across them, into strips that are maps of their own.
#pragma once

#include "opforge/kernels/jobs.h"

namespace opforge::cpu {

// Calls body(strip, first, last) for the elements [begin, end), which are numbered strip by strip.
// A job that needs no cut is its own one strip.
void for_each_strip(const MapJob& job, int64_t begin, int64_t end,
                    FunctionRef<void(const MapJob&, int64_t, int64_t)> body);

}  // namespace opforge::cpu
