// All that the runtime asks of CUDA outside kernels, without CUDA's headers.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "opforge/device/launch_target.h"

namespace opforge {

// How many GPUs this process can use: 0 in a CPU-only build, and with no driver.
int cuda_device_count();

// Handles are cudaStream_t, cudaEvent_t, cudaGraph_t and cudaGraphExec_t. Failures throw
// DeviceError or MemoryError, but the functions that destructors call never throw.
class Gpu {
 public:
  // What a thread had chosen before `activate`.
  struct HostChoice {
    bool restores_context = false;
    void* context = nullptr;
    int capture_mode = 0;
  };

  Gpu() = default;
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;
  virtual ~Gpu() = default;

  // Throws a DeviceError that says why, if GPU `index` cannot be used.
  static Gpu& get(int index);

  // Neither makes a context on the GPU. The capability 9.0 is 90.
  virtual std::string name() = 0;
  virtual int compute_capability() = 0;

  // For ActiveGpu.
  virtual HostChoice activate() noexcept = 0;
  virtual void restore(const HostChoice& choice) noexcept = 0;

  virtual void* allocate(size_t bytes, void* stream) = 0;
  virtual void release(void* data, void* stream) noexcept = 0;
  virtual void release_cached_memory() = 0;
  // Host memory that kernels can write at the same address. It is never freed.
  virtual void* allocate_mapped(size_t bytes) = 0;
  // Within this GPU, or between it and the host.
  virtual void copy(void* to, const void* from, size_t bytes, void* stream) = 0;
  virtual void copy_from_gpu(void* to, const void* from, int source, size_t bytes,
                             void* stream) = 0;

  virtual void* create_stream() = 0;
  virtual void destroy_stream(void* stream) noexcept = 0;
  virtual void synchronize_stream(void* stream) = 0;
  // Waits for every stream, which spoils any capture that is under way.
  virtual void synchronize_device() = 0;
  // Work queued on `later` from now on waits for what `earlier` holds now.
  virtual void order_streams(void* earlier, void* later) noexcept = 0;
  // Tells apart the host program's captures of the stream. It is 0 outside them.
  virtual uint64_t capture_id(void* stream) noexcept = 0;

  virtual void* create_event() = 0;
  virtual void destroy_event(void* event) noexcept = 0;
  virtual void record_event(void* event, void* stream) = 0;
  virtual void wait_for_event(void* event, void* stream) = 0;
  virtual void synchronize_event(void* event) = 0;
  virtual bool event_done(void* event) = 0;
  virtual double seconds_between(void* start, void* end) = 0;

  virtual void* create_graph() = 0;
  virtual void destroy_graph(void* graph) noexcept = 0;
  virtual void* instantiate(void* graph) = 0;
  virtual void launch(void* executable, void* stream) = 0;
  // Launches that are queued still finish.
  virtual void destroy_executable(void* executable) noexcept = 0;

  // For a kernel that was compiled at its first use. It stays loaded, and has one parameter.
  virtual void* load_kernel(const std::string& image, const std::string& symbol) = 0;
  virtual void launch_kernel(void* kernel, const LaunchShape& shape, const void* argument,
                             LaunchTarget target) = 0;

  // Throws unless `status`, a cudaError_t, is success.
  virtual void check(int status) = 0;
};

// Makes a GPU current for a scope, and leaves the host program's choices as they were. Within it,
// what opforge sets up at its first use does not spoil a capture that the host has begun.
class ActiveGpu {
 public:
  explicit ActiveGpu(Gpu& gpu) : gpu_(gpu), previous_(gpu.activate()) {}
  ActiveGpu(const ActiveGpu&) = delete;
  ActiveGpu& operator=(const ActiveGpu&) = delete;
  ~ActiveGpu() { gpu_.restore(previous_); }

 private:
  Gpu& gpu_;
  Gpu::HostChoice previous_;
};

}  // namespace opforge
