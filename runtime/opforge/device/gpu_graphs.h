// What capturing a CUDA graph asks of the device layer.
#pragma once

#include <cstdint>

#include "opforge/core/device.h"
#include "opforge/core/function_ref.h"

namespace opforge {

class Allocator;

// Handles are cudaStream_t and cudaGraphExec_t.
class GpuGraphs {
 public:
  GpuGraphs() = default;
  GpuGraphs(const GpuGraphs&) = delete;
  GpuGraphs& operator=(const GpuGraphs&) = delete;
  virtual ~GpuGraphs() = default;

  virtual bool is_capturing(void* stream) = 0;
  // A graph of what `queue_work` puts on the stream, which is not the default one. None of it runs.
  virtual void* capture(void* stream, FunctionRef<void()> queue_work) = 0;
  virtual void launch_graph(void* graph, void* stream) = 0;
  // Launches that are queued still finish.
  virtual void destroy_graph(void* graph) noexcept = 0;
};

// Where the calling thread's tensors on `device` come from now.
Allocator& current_allocator(Device device);

// Makes that `allocator`, until the end of the scope. It must outlive the tensors.
class AllocatorScope {
 public:
  AllocatorScope(Device device, Allocator& allocator);
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;
  ~AllocatorScope();

 private:
  friend Allocator& current_allocator(Device device);
  Device device_;
  Allocator& allocator_;
  const AllocatorScope* outer_;
};

// How often the calling thread has waited for a stream.
uint64_t stream_waits();

}  // namespace opforge
