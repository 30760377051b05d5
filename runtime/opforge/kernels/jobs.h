// The work that each family hands to a backend: checked, and never empty.
#pragma once

#include "opforge/kernels/combiner.h"
#include "opforge/kernels/edge.h"
#include "opforge/kernels/kernel.h"
#include "opforge/kernels/walk.h"

namespace opforge {

struct MapJob {
  const BoundKernel* kernel;  // Null copies the one source to the one sink.
  Sources sources;
  Sinks sinks;
  const Tensor& leader;  // A sink. It has the shape of the elements, and gives their order.
};

struct ReduceJob {
  Combiner combiner;
  const BoundKernel* kernel;  // Null reduces the one source as it is.
  DType accumulator;
  Sources sources;
  const Shape& elements;
  const Tensor& result;
  ReduceAxes axes;

  // The result with only its kept axes, in the order of axes.kept().
  Tensor arranged_result() const;
  // A long reduction is cut into pieces, whose results are laid out as (outer, pieces, inner).
  Tensor allocate_partials(int64_t pieces) const;
  void finish(const Tensor& partials) const;
};

// Output coordinate c shows the source's coordinate start + c.
struct WindowAxis {
  int64_t size;
  int64_t source_size;
  int64_t start;
  int64_t stride;

  bool plain() const { return size == source_size && start == 0; }
};

struct WindowJob {
  void* out;  // Contiguous.
  const void* in;
  int64_t count;
  int64_t element_bytes;
  Edge edge;
  alignas(16) std::byte fill[16];   // The fill value, repeated.
  SmallVector<WindowAxis, 6> axes;  // Innermost first.
};

// A contiguous output of `rows` rows, each made of one run from every contiguous input.
struct JoinJob {
  struct Input {
    const void* data;
    int64_t run_bytes;
  };
  void* out;
  int64_t rows;
  int64_t row_bytes;
  SmallVector<Input, 8> inputs;
};

namespace cpu {
void run(const MapJob& job);
void run(const ReduceJob& job);
void run(const WindowJob& job);
void run(const JoinJob& job);
}  // namespace cpu

// Only a CUDA build defines these.
namespace cuda {
inline constexpr size_t kMostJoined = 64;
inline constexpr int64_t kMostJoinedElements = int64_t{1} << 30;
void run(const MapJob& job, Device device);
void run(const ReduceJob& job, Device device);
void run(const WindowJob& job, Device device);
void run(const JoinJob& job, Device device);
}  // namespace cuda

template <class Job>
void run_on(Device device, const Job& job) {
  if constexpr (OPFORGE_WITH_CUDA) {
    if (device.is_cuda()) return cuda::run(job, device);
  }
  cpu::run(job);
}

}  // namespace opforge
