// The way by which an op's work reaches a GPU. Only a CUDA build defines these.
#pragma once

#include "opforge/core/function_ref.h"
#include "opforge/device/gpu.h"
#include "opforge/device/launch_target.h"
#include "opforge/device/stream.h"

namespace opforge {

// The calling thread's stream, with its GPU made current for a scope.
class Queue {
 public:
  explicit Queue(Device device);

  Device device() const { return stream_.device(); }
  Gpu& gpu() const { return gpu_; }
  void check(int status) const { gpu_.check(status); }

  // For opforge's own kernels.
  LaunchTarget target() const;
  // For all else, such as a copy or a library's call. This is a direct use.
  void* stream() const;

 private:
  Gpu& gpu_;
  ActiveGpu active_;
  Stream stream_;
};

// A direct use is work that cannot be a kernel node of a CUDA graph. These count the calling
// thread's.
void note_direct_use();
uint64_t direct_uses();

// A cudaGraphExec_t of the kernels that `work` launches, none of which runs. It must make no direct
// use. No stream is captured, so other threads may do as they like meanwhile.
std::shared_ptr<void> build_graph(Device device, FunctionRef<void()> work);

}  // namespace opforge
