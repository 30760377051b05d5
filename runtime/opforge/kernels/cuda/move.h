#pragma once

#include "opforge/kernels/jobs.h"

namespace opforge::cuda {

// Both return a cudaError_t.
int launch(const WindowJob& job, void* stream);
int launch(const JoinJob& job, void* stream);

}  // namespace opforge::cuda
