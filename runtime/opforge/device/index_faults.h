// A GPU finds a bad index after the call has returned. It leaves a report in host memory, which the
// next wait throws. A report that nothing has thrown is printed at exit.
#pragma once

#include "opforge/core/device.h"
#include "opforge/core/index_fault.h"

namespace opforge {

// Only a CUDA build defines these three. The first gives the place for a GPU's reports.
IndexFault* index_fault(Device device);
// Throws the report of a kernel that has run, if there is one. It does not wait.
void throw_index_fault(Device device);
// The same for every GPU. It starts no driver.
void throw_any_index_fault();

// Names the op in the reports of a scope's kernels. The outermost scope counts, as that is the op
// which the user called.
class CalledOp {
 public:
  CalledOp(const char* op, Device device) : is_outermost_(device.is_cuda() && current == nullptr) {
    if (is_outermost_) current = op;
  }
  CalledOp(const CalledOp&) = delete;
  CalledOp& operator=(const CalledOp&) = delete;
  ~CalledOp() {
    if (is_outermost_) current = nullptr;
  }

  static const char* name() { return current != nullptr ? current : "a kernel"; }

 private:
  static inline thread_local constinit const char* current = nullptr;
  bool is_outermost_;
};

}  // namespace opforge
