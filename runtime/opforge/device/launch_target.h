#pragma once

#include "opforge/core/standard.h"

namespace opforge {

// A cudaGraph_t that is being built as one line of kernels, and its last cudaGraphNode_t so far.
struct KernelLine {
  void* graph = nullptr;
  void* last = nullptr;
};

// Where a kernel goes: to the end of `line` if there is one, and otherwise to a cudaStream_t.
struct LaunchTarget {
  void* stream = nullptr;
  KernelLine* line = nullptr;
};

struct LaunchShape {
  int64_t blocks_x;
  int blocks_y;
  int threads_x;
  int threads_y;
};

}  // namespace opforge
