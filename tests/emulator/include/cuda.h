// The part of the driver's API that opforge uses for the kernels that it compiles at first use.
#pragma once

#include "cuda_runtime_api.h"

namespace emulator {
struct Library;
}

using CUresult = cudaError_t;
using CUlibrary = emulator::Library*;
using CUkernel = emulator::KernelAddress*;
using CUfunction = CUkernel;
using CUgraphNode = cudaGraphNode_t;

struct CUDA_KERNEL_NODE_PARAMS {
  unsigned gridDimX, gridDimY, gridDimZ;
  unsigned blockDimX, blockDimY, blockDimZ;
  void** kernelParams;
  CUkernel kern;
};

// It takes no options.
CUresult cuLibraryLoadData(CUlibrary* library, const void* image, void* jit_options,
                           void** jit_values, unsigned jit_count, void* options, void** values,
                           unsigned count);
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* symbol);
CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, cudaStream_t stream, void** arguments, void** extra);
CUresult cuGraphAddKernelNode(CUgraphNode* node, cudaGraph_t graph, const CUgraphNode* dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* kernel);
