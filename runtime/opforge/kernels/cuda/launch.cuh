// The one way in which a kernel that nvcc compiled is launched. It is a header because each shared
// library has its own copy of CUDA's runtime, which knows only that library's kernels.
#pragma once

#include <cstdint>
#include <type_traits>

#include "opforge/device/launch_target.h"

namespace opforge::cuda {

// A count beyond 32 bits must not wrap to one that CUDA accepts.
inline dim3 blocks_of(int64_t x, int y = 1) {
  return dim3(x <= UINT32_MAX ? static_cast<unsigned>(x) : UINT32_MAX, y);
}

static inline int submit(const cudaKernelNodeParams& kernel, LaunchTarget target) {
  if (target.line == nullptr) {
    return cudaLaunchKernel(kernel.func, kernel.gridDim, kernel.blockDim, kernel.kernelParams, 0,
                            static_cast<cudaStream_t>(target.stream));
  }
  const auto before = static_cast<cudaGraphNode_t>(target.line->last);
  cudaGraphNode_t node = nullptr;
  const cudaError_t status =
      cudaGraphAddKernelNode(&node, static_cast<cudaGraph_t>(target.line->graph),
                             before != nullptr ? &before : nullptr, before != nullptr, &kernel);
  target.line->last = node;
  return status;
}

// Returns a cudaError_t.
template <class... Parameter>
int launch_kernel(void (*kernel)(Parameter...), dim3 blocks, dim3 threads, LaunchTarget target,
                  const std::type_identity_t<Parameter>&... arguments) {
  using KernelAddress = decltype(cudaKernelNodeParams::func);
  void* addresses[] = {const_cast<Parameter*>(&arguments)...};
  return submit({KernelAddress(kernel), blocks, threads, 0, addresses, nullptr}, target);
}

}  // namespace opforge::cuda
