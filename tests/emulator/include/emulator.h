// What the emulator offers beyond CUDA's API: to tests, and to the stand-ins for CUDA's libraries.
#pragma once

#include <cstdint>
#include <functional>

#include "cuda_runtime_api.h"

namespace emulator {

inline constexpr int kDevices = 2;

// Since the process began, on both devices. Bytes count when the work runs, so wait for it first.
struct Counts {
  int64_t launches;  // Of kernels, by the host. A graph's kernels are not among them.
  int64_t graph_launches;
  int64_t library_calls;
  int64_t bytes_loaded;  // By kernels, from a device's memory.
  int64_t bytes_stored;
  int64_t bytes_watched;  // Those of the loaded ones that lie in the watched range.
};

// Python's tests call these through ctypes.
extern "C" {
Counts emulator_counts();
void emulator_watch(const void* start, size_t bytes);
bool emulator_has_context(int device);
// The kernels are taken to be built for 80, so a device below that cannot run them.
void emulator_set_compute_capability(int device, int capability);
// A fault in a kernel fails every later call on its device, as on a GPU. This ends that.
void emulator_forget_faults();
}

// Queues a library's work. It must declare each range of device memory before it touches it.
cudaError_t queue_library_call(cudaStream_t stream, std::function<void()> action);
void declare_access(const void* address, size_t bytes);

// For a library's call that CUDA forbids during a capture, as it allocates.
cudaError_t potentially_unsafe_call();

}  // namespace emulator
