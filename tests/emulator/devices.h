// The devices, each thread's choice among them, and how the API's functions report errors.
#pragma once

#include <mutex>
#include <string>

#include "emulator.h"

namespace emulator {

// Thrown within the emulator. `call` turns it into a status.
struct Failure {
  cudaError_t status;
  std::string detail;
};

inline void require(bool condition, cudaError_t status, const char* detail) {
  if (!condition) throw Failure{status, detail};
}

extern Counts counts;

// One lock guards everything. Queued work runs under it, on the thread that waits.
std::recursive_mutex& lock();

int current_device();
int compute_capability(int device);
void require_device(int device);

// A fault of work that has run. It sticks to the device.
void set_fault(int device, Failure fault);
bool has_fault(int device);
void require_no_fault(int device);

// Makes the current device's context, as any call of CUDA's does but for a few queries.
void enter_context();
cudaError_t report(const Failure& failure);

// Runs the body of a function that needs no context.
template <class Body>
cudaError_t query(Body body) try {
  const std::lock_guard guard(lock());
  body();
  return cudaSuccess;
} catch (const Failure& failure) {
  return report(failure);
}

// Runs the body of any other function.
template <class Body>
cudaError_t call(Body body) {
  return query([&] {
    enter_context();
    require_no_fault(current_device());
    body();
  });
}

}  // namespace emulator
