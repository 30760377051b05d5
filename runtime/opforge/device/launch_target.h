#pragma once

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

}  // namespace opforge
