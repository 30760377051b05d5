// Runs a kernel: one block at a time, with a fiber for each thread that has to wait.
#pragma once

#include <cstdint>
#include <string>

#include "cuda_runtime_api.h"

namespace emulator {

inline constexpr int kMostThreads = 1024;
inline constexpr size_t kMostSharedBytes = 48 << 10;

// Throws a Failure if a thread has faulted.
void run_grid(const cudaKernelNodeParams& kernel);

// The fibers' stacks, which are the threads' registers and local memory. The size is no power of
// two, or the tops of all stacks would compete for the same few lines of the cache.
inline constexpr size_t kStackBytes = (64 << 10) + 320;
extern char stacks[kMostThreads * kStackBytes];

struct RunningBlock {
  uint32_t number = 0;  // Differs from that of every earlier block.
  size_t shared_bytes = 0;
};
extern RunningBlock running_block;

// Whether the calling thread of the host is inside a kernel.
extern thread_local constinit bool in_kernel __attribute__((tls_model("initial-exec")));

// Ends the whole launch, from within one of its threads.
[[noreturn]] void fault(cudaError_t status, const std::string& what);

}  // namespace emulator
