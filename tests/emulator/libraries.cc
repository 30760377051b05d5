// Loads and launches what nvrtc.cc has compiled.
#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>

#include "devices.h"

using namespace emulator;  // NOLINT(google-build-using-namespace)

// The image is a shared library, after its size.
CUresult cuLibraryLoadData(CUlibrary* library, const void* image, void* /*jit_options*/,
                           void** /*jit_values*/, unsigned /*jit_count*/, void* /*options*/,
                           void** /*values*/, unsigned /*count*/) {
  return call([&] {
    ssize_t size = 0;
    std::memcpy(&size, image, sizeof size);
    std::string path = std::filesystem::temp_directory_path() / "emulated-kernel-XXXXXX";
    const int file = mkstemp(path.data());
    const bool is_written =
        write(file, static_cast<const char*>(image) + sizeof size, size) == size;
    close(file);
    *library = is_written ? static_cast<CUlibrary>(dlopen(path.c_str(), RTLD_NOW)) : nullptr;
    unlink(path.c_str());
    require(*library != nullptr, cudaErrorInvalidValue, "the image cannot be loaded");
  });
}

CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* symbol) {
  return call([&] {
    *kernel = static_cast<CUkernel>(dlsym(library, symbol));
    require(*kernel != nullptr, cudaErrorInvalidValue, "the library has no such kernel");
  });
}

CUresult cuLaunchKernel(CUfunction kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                        unsigned threads_x, unsigned threads_y, unsigned threads_z,
                        unsigned shared_bytes, cudaStream_t stream, void** arguments,
                        void** /*extra*/) {
  return cudaLaunchKernel(*kernel, {blocks_x, blocks_y, blocks_z},
                          {threads_x, threads_y, threads_z}, arguments, shared_bytes, stream);
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, cudaGraph_t graph, const CUgraphNode* dependencies,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS* kernel) {
  const cudaKernelNodeParams own = {*kernel->kern,
                                    {kernel->gridDimX, kernel->gridDimY, kernel->gridDimZ},
                                    {kernel->blockDimX, kernel->blockDimY, kernel->blockDimZ},
                                    0,
                                    kernel->kernelParams,
                                    nullptr};
  return cudaGraphAddKernelNode(node, graph, dependencies, count, &own);
}
