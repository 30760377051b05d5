// CPU threads: OpenMP's, or those that an engine lends.
#pragma once

#include <cstdint>

#include "opforge/core/function_ref.h"

namespace opforge {

// The most threads that one op uses. By default OpenMP's number, which OMP_NUM_THREADS sets. Within
// a parallel loop it is 1.
int num_threads();
// 0 returns to the default.
void set_num_threads(int count);

// Must run task(0) to task(count - 1), on any threads, and return when all are done.
using TaskRunner = void (*)(int count, FunctionRef<void(int)> task);

// Lends a thread pool, or with nullptr returns to OpenMP.
void set_task_runner(TaskRunner runner);

// Covers [0, count) with calls of body(begin, end), one range for each thread. A thread is only
// worth starting for `grain` items. What the body throws is thrown again once all have ended.
void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body);

}  // namespace opforge
