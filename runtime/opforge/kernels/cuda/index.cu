// The kernels of gather, scatter and scan.
#include "opforge/kernels/cuda/grid.cuh"
#include "opforge/kernels/cuda/index_threads.cuh"
#include "opforge/kernels/cuda/move.h"

namespace opforge::cuda {

int launch(const CheckJob& job, IndexFault* fault, const char* op, LaunchTarget target) {
  return launch_grid(CheckGrid{job, fault, op}, target);
}

int launch(const IndexJob& job, LaunchTarget target) {
  int status = cudaSuccess;
  visit_word_or_float(
      job.repr, [&](auto type) { status = launch_grid(IndexGrid<decltype(type)>(job), target); });
  return status;
}

int launch(const ScanJob& job, LaunchTarget target) {
  int status = cudaSuccess;
  visit_scanned(job,
                [&](auto type) { status = launch_grid(ScanGrid<decltype(type)>(job), target); });
  return status;
}

int launch(const LinearScanJob& job, LaunchTarget target) {
  return launch_grid(LinearScanGrid{job}, target);
}

}  // namespace opforge::cuda
