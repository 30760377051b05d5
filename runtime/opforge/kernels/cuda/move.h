// The launches of the kernels that no op generates.
#pragma once

#include "opforge/core/index_fault.h"
#include "opforge/device/launch_target.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cuda {

// All return a cudaError_t.
int launch(const CheckJob& job, IndexFault* fault, const char* op, LaunchTarget target);
int launch(const IndexJob& job, LaunchTarget target);
int launch(const ScanJob& job, LaunchTarget target);
int launch(const LinearScanJob& job, LaunchTarget target);
int launch(const WindowJob& job, LaunchTarget target);
int launch(const JoinJob& job, LaunchTarget target);

}  // namespace opforge::cuda
