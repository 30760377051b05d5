// Stands in for gpu_cuda.cc in a CPU-only build.
#include "opforge/core/error.h"
#include "opforge/device/gpu.h"

namespace opforge {

int cuda_device_count() { return 0; }

Gpu& Gpu::get(int index) {
  fail<DeviceError>(Device::cuda(index),
                    " is not available: opforge was built without CUDA, because ",
                    OPFORGE_CUDA_OBSTACLE);
}

}  // namespace opforge
