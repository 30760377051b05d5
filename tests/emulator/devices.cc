#include "devices.h"

#include <cuda.h>

#include <span>

#include <cstring>
#include <optional>
#include <string_view>

namespace emulator {
namespace {

struct Device {
  int capability;
  bool has_context = false;
  std::optional<Failure> fault = std::nullopt;
};

// A context's handle is its device's address. Never destroyed: tensors may outlive destructors.
Device* const devices = new Device[kDevices]{{80}, {90}};

thread_local Device* bound_context = nullptr;
thread_local cudaError_t last_error = cudaSuccess;
thread_local cudaError_t described_error = cudaSuccess;
thread_local char description[512];

int get_context(void** context) {
  *context = bound_context;
  return 0;
}

int set_context(void* context) {
  bound_context = static_cast<Device*>(context);
  return 0;
}

}  // namespace

Counts counts = {};

std::recursive_mutex& lock() {
  static auto* instance = new std::recursive_mutex;
  return *instance;
}

int current_device() { return bound_context != nullptr ? bound_context - devices : 0; }

int compute_capability(int device) { return devices[device].capability; }

void require_device(int device) {
  require(device >= 0 && device < kDevices, cudaErrorInvalidDevice, "there is no such device");
}

void set_fault(int device, Failure fault) { devices[device].fault = std::move(fault); }

bool has_fault(int device) { return devices[device].fault.has_value(); }

void require_no_fault(int device) {
  if (has_fault(device)) throw Failure(*devices[device].fault);
}

void enter_context() {
  bound_context = &devices[current_device()];
  bound_context->has_context = true;
}

cudaError_t report(const Failure& failure) {
  if (failure.status == cudaErrorNotReady) return failure.status;  // It is an answer, not an error.
  std::snprintf(description, sizeof description, "emulated error %d: %s", failure.status,
                failure.detail.c_str());
  return last_error = described_error = failure.status;
}

Counts emulator_counts() {
  const std::lock_guard guard(lock());
  return counts;
}

bool emulator_has_context(int device) { return devices[device].has_context; }

void emulator_set_compute_capability(int device, int capability) {
  devices[device].capability = capability;
}

void emulator_forget_faults() {
  const std::lock_guard guard(lock());
  for (Device& device : std::span(devices, kDevices)) device.fault.reset();
}

}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace)

const char* cudaGetErrorString(cudaError_t status) {
  if (status == cudaSuccess) return "no error";
  return status == described_error ? description : "an earlier emulated error";
}

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }

cudaError_t cudaGetDeviceCount(int* count) {
  return query([&] { *count = kDevices; });
}

cudaError_t cudaGetDevice(int* device) {
  return query([&] { *device = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
  return query([&] {
    require_device(device);
    bound_context = &devices[device];
    enter_context();
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return query([&] {
    require_device(device);
    std::strcpy(properties->name, "an emulated GPU");
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return query([&] {
    require_device(device);
    const int capability = compute_capability(device);
    *value = attribute == cudaDevAttrComputeCapabilityMajor ? capability / 10 : capability % 10;
  });
}

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function,
                                             unsigned /*version*/, unsigned long long /*flags*/) {
  const std::string_view wanted = name;
  *function = nullptr;
  if (wanted == "cuCtxGetCurrent") *function = reinterpret_cast<void*>(get_context);
  if (wanted == "cuCtxSetCurrent") *function = reinterpret_cast<void*>(set_context);
  if (wanted == "cuLibraryLoadData") *function = reinterpret_cast<void*>(cuLibraryLoadData);
  if (wanted == "cuLibraryGetKernel") *function = reinterpret_cast<void*>(cuLibraryGetKernel);
  if (wanted == "cuLaunchKernel") *function = reinterpret_cast<void*>(cuLaunchKernel);
  if (wanted == "cuGraphAddKernelNode") *function = reinterpret_cast<void*>(cuGraphAddKernelNode);
  return cudaSuccess;
}
