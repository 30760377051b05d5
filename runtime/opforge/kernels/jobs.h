// The work that each family hands to a backend: checked, and never empty.
#pragma once

#include "opforge/core/function_ref.h"
#include "opforge/kernels/combiner.h"
#include "opforge/kernels/edge.h"
#include "opforge/kernels/kernel.h"
#include "opforge/kernels/map_queue.h"
#include "opforge/kernels/walk.h"

namespace opforge {

struct NestJob;

// The unsigned integer of that size, as which a copy moves any dtype's bits.
inline Repr word_repr(int64_t bytes) {
  return static_cast<Repr>(static_cast<int>(Repr::kUint8) + std::countr_zero<uint64_t>(bytes));
}

struct MapJob {
  const BoundKernel* kernel;  // Null copies the one source to the one sink.
  Sources sources;
  Sinks sinks;
  const Tensor& leader;  // A sink. It has the shape of the elements, and gives their order.
};

// The source whose layout orders the elements, or null.
const Tensor* largest(Sources sources);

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

// It has rows, but they may be empty. A sink with one value for each row is never summed.
struct RowJob {
  const BoundKernel& program;
  Sources sources;
  Sinks sinks;
  const Shape& elements;
  const Shape& kept;
  ReduceAxes axes;

  const RowSteps& steps() const { return *program.kernel.rows; }
  int64_t rows() const { return element_count(kept); }
  int64_t length() const { return size_along(elements, axes.reduced); }
  // Operands are numbered with the inputs first.
  bool is_per_row(size_t operand) const { return (steps().per_row >> operand & 1) != 0; }
  bool is_summed(size_t sink) const {
    return sinks[sink] != nullptr && !is_per_row(sources.size() + sink) &&
           sinks[sink]->size() != element_count(elements);
  }
  DType type(size_t operand) const { return machine_dtype(program.types()[operand]); }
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

// Indices to be made to lie within `size`, in place.
struct CheckJob {
  int64_t* indices;
  int64_t count;
  int64_t size;
  bool is_signed;

  // Negative if it is out of range.
  OPFORGE_INLINE int64_t resolved(int64_t index) const {
    if (index < 0) return is_signed ? index + size : -1;
    return index < size ? index : -1;
  }
};

// An axis of a gather's or a scatter's elements, with each operand's stride.
struct IndexAxis {
  int64_t size;
  int64_t table;  // 0 on the axis that the index picks along.
  int64_t index;
  int64_t values;
};

struct IndexJob {
  enum Action : uint8_t { kGather, kReplace, kAdd };

  Action action;
  Repr repr;  // An unsigned word, or for kAdd also a float.
  void* table;
  const int64_t* index;
  void* values;        // The output of a gather.
  int64_t table_size;  // Along the index.
  int64_t table_stride;
  int64_t count;
  SmallVector<IndexAxis, 6> axes;  // Innermost first.
  int along;  // Which of them the index picks along, or -1 if the elements have size 1 there.
};

// `values` has the shape of the elements.
IndexJob index_job(IndexJob::Action action, const Tensor& table, int axis, const Tensor& index,
                   const Tensor& values);

// Calls visit(T{}) with the type of an IndexJob's elements.
template <class Visit>
void visit_word_or_float(Repr repr, Visit visit) {
  if (repr == Repr::kFloat32) return visit(float{});
  if (repr == Repr::kFloat64) return visit(double{});
  if (repr == Repr::kUint8) return visit(uint8_t{});
  if (repr == Repr::kUint16) return visit(uint16_t{});
  repr == Repr::kUint32 ? visit(uint32_t{}) : visit(uint64_t{});
}

// Contiguous elements, seen as (outer, length, inner), whose length is cut into pieces. Each piece
// is scanned on its own, starting from its carry.
struct ScanJob {
  Combiner combiner;
  Repr repr;  // A float, or uint64, which wraps as int64 does.
  bool reversed;
  int64_t outer;
  int64_t length;
  int64_t inner;
  const void* in;
  void* out;  // May be `in`. Null to find only the totals.
  int64_t piece = length;
  // One for each piece, as (outer, pieces, inner), or null. With `out` they have been scanned, and
  // a piece's carry is the one before its own.
  void* totals = nullptr;

  OPFORGE_INLINE int64_t pieces() const { return (length + piece - 1) / piece; }
};

// Dense rows. Each term is replaced by the state before it, which it then moves on to
// factor * state + term.
struct LinearScanJob {
  const double* factors;
  double* terms;
  int64_t rows;
  int64_t length;
  double start;
  bool reversed;
};

// Scans in pieces of `piece_of(job)`: the pieces' totals, their scan, then the pieces themselves.
void scan_in_pieces(ScanJob job, Device device, int64_t (*piece_of)(const ScanJob&),
                    FunctionRef<void(const ScanJob&)> run_pieces);

namespace cpu {
int64_t scan_piece(const ScanJob& job);
void run(const ScanJob& job);
void run(const CheckJob& job);
void run(const IndexJob& job);
void run(const LinearScanJob& job);
void run(const MapJob& job);
void run(const ReduceJob& job);
void run(const RowJob& job);
void run(const NestJob& job);
void run(const WindowJob& job);
void run(const JoinJob& job);
}  // namespace cpu

// Only a CUDA build defines the functions.
namespace cuda {
// One thread takes a whole piece, so they are short.
inline int64_t scan_piece(const ScanJob& job) { return job.inner == 1 ? 16 : 64; }
inline constexpr size_t kMostJoined = 64;
inline constexpr int64_t kMostJoinedElements = int64_t{1} << 30;
void run(const MapJob& job, Device device);
void run(const ReduceJob& job, Device device);
void run(const RowJob& job, Device device);
void run(const NestJob& job, Device device);
// Maps that do not depend on each other, in as few launches as their operands allow.
void run(std::span<const MapJob> jobs, Device device);
void run(const WindowJob& job, Device device);
void run(const JoinJob& job, Device device);
void run(const ScanJob& job, Device device);
void run(const CheckJob& job, Device device);
void run(const IndexJob& job, Device device);
void run(const LinearScanJob& job, Device device);
}  // namespace cuda

template <class Job>
void run_now(Device device, const Job& job) {
  if constexpr (OPFORGE_WITH_CUDA) {
    if (device.is_cuda()) return cuda::run(job, device);
  }
  cpu::run(job);
}

template <class Job>
void run_on(Device device, const Job& job) {
  MapQueue* queue = MapQueue::open();
  if (queue == nullptr) return run_now(device, job);
  if constexpr (std::is_same_v<Job, MapJob>) {
    queue->take(job);
  } else {
    queue->interrupt([&] { run_now(device, job); });
  }
}

}  // namespace opforge
