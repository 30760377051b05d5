// All that the runtime asks of CUDA outside kernels, without CUDA's headers.
#pragma once

#include <cstddef>

#include "opforge/device/gpu_graphs.h"

namespace opforge {

struct IndexFault;

// How many GPUs this process can use: 0 in a CPU-only build, and with no driver.
int cuda_device_count();

// Handles are cudaStream_t and cudaEvent_t. Failures throw DeviceError or MemoryError, but the
// functions that destructors call never throw.
class Gpu : public GpuGraphs {
 public:
  // Throws a DeviceError that says why, if GPU `index` cannot be used.
  static Gpu& get(int index);

  // Makes this the calling thread's device, and returns the index of the one before.
  virtual int activate() = 0;
  virtual void restore(int previous) noexcept = 0;

  virtual void* allocate(size_t bytes, void* stream) = 0;
  virtual void release(void* data, void* stream) noexcept = 0;
  virtual void release_cached_memory() = 0;
  virtual void copy(void* to, const void* from, size_t bytes, void* stream) = 0;

  virtual void* create_stream() = 0;
  virtual void destroy_stream(void* stream) noexcept = 0;
  virtual void synchronize_stream(void* stream) = 0;
  // Work queued on `later` from now on waits for what `earlier` holds now.
  virtual void order_streams(void* earlier, void* later) noexcept = 0;

  virtual void* create_event() = 0;
  virtual void destroy_event(void* event) noexcept = 0;
  virtual void record_event(void* event, void* stream) = 0;
  virtual void wait_for_event(void* event, void* stream) = 0;
  virtual void synchronize_event(void* event) = 0;
  virtual bool event_done(void* event) = 0;
  virtual double seconds_between(void* start, void* end) = 0;

  // Where a kernel reports an index that is out of range. The next wait for a stream or an event
  // throws it, as an IndexError.
  virtual IndexFault* index_fault() = 0;

  // Throws unless `status`, a cudaError_t, is success.
  virtual void check(int status) = 0;
};

// Makes a GPU current for a scope, and leaves the host program's choice as it was.
class ActiveGpu {
 public:
  explicit ActiveGpu(Gpu& gpu) : gpu_(gpu), previous_(gpu.activate()) {}
  ActiveGpu(const ActiveGpu&) = delete;
  ActiveGpu& operator=(const ActiveGpu&) = delete;
  ~ActiveGpu() { gpu_.restore(previous_); }

 private:
  Gpu& gpu_;
  int previous_;
};

}  // namespace opforge
