#include "opforge/kernels/cuda/plans.h"

#include <bit>

namespace opforge::cuda {
namespace {

bool is_dense_reduction(const ReduceJob& job) {
  if (job.sources.size() != 1) return false;
  const Tensor& in = *job.sources[0].tensor;
  const bool is_hot = in.dtype().repr() == Repr::kFloat32 || in.dtype().repr() == Repr::kFloat16 ||
                      in.dtype().repr() == Repr::kBfloat16;
  return is_hot && in.has_data() && job.sources[0].is_as_stored() &&
         walk(in, job.elements, job.axes.all()).dense();
}

// Threads side by side across `columns`; the rest of the block are lanes, which need rows.
int width_for(int64_t columns, int64_t length) {
  int width = threads_for(columns, 32);
  while (width < kReduceThreads && width < columns && kReduceThreads / width > length) width *= 2;
  return width;
}

// Enough pieces to give the GPU about `blocks` blocks, each a whole number of `step` long. No
// lane's share grows so long that a float sum drifts.
int64_t piece_for(const ReduceGeometry& g, int64_t blocks, int64_t step) {
  const int64_t wanted = ceil_div(g.length, ceil_div(blocks, g.tiles));
  return ceil_div(std::min(wanted, int64_t{g.lanes} * 1024), step) * step;
}

}  // namespace

int threads_for(int64_t wanted, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(wanted, most)));
}

Indexer make_indexer(const Walk& walk) {
  Indexer indexer;
  indexer.rank = walk.rank;
  for (int axis = 0; axis < walk.rank; ++axis) {
    indexer.size[axis] = Divisor(std::max<int64_t>(walk.size[axis], 1));
    indexer.stride[axis] = walk.stride[axis];
  }
  return indexer;
}

Operand make_operand(const Source& source, const Walk& walk) {
  return {source.tensor->data(), false, source.tensor->dtype().info()->format,
          source.as.info()->format, make_indexer(walk)};
}

Form form_of(const Source& source) {
  if (source.is_position) return kPositionForm;
  if (source.tensor->data() == nullptr) return kAnyForm;
  const Repr own = source.tensor->dtype().repr();
  return source.rounds() ? rounded_form(own, source.as.repr()) : static_cast<Form>(own);
}

Path reduce_path(const ReduceJob& job) {
  if (!is_dense_reduction(job)) return Path::kStrided;
  const Tensor& in = *job.sources[0].tensor;
  const int64_t inner = size_along(job.elements, job.axes.inner);
  if (inner == 1) return Path::kDenseRows;
  const bool has_packs =
      inner * in.dtype().bytes() % kPackBytes == 0 && aligned(in.data(), kPackBytes);
  return has_packs ? Path::kDenseColumns : Path::kStrided;
}

ReduceGeometry reduce_geometry(Path path, int64_t outer, int64_t length, int64_t inner,
                               int64_t element_bytes) {
  ReduceGeometry g;
  g.outputs = outer * inner;
  g.length = length;
  g.inner = inner;
  const int64_t pack = kPackBytes / element_bytes;
  if (path == Path::kDenseRows) {
    const int64_t chunk = 65536 / element_bytes;
    g.piece = std::min(length, outer < 1024 ? chunk : 64 * chunk);
    g.lanes = threads_for(ceil_div(g.piece, pack * kReduceUnroll), kReduceThreads);
    g.tiles = ceil_div(outer, kReduceThreads / g.lanes);
  } else if (path == Path::kDenseColumns) {
    const int width = width_for(inner / pack, length);
    g.lanes = kReduceThreads / width;
    g.tiles_per_slab = Divisor(ceil_div(inner / pack, width));
    g.tiles = outer * g.tiles_per_slab.value;
    g.piece = piece_for(g, 256, int64_t{g.lanes} * kReduceUnroll);
  } else {
    g.lanes = inner == 1 ? threads_for(ceil_div(length, 4), kReduceThreads)
                         : kReduceThreads / width_for(g.outputs, length);
    g.tiles = ceil_div(g.outputs, kReduceThreads / g.lanes);
    g.piece = piece_for(g, 1024, int64_t{g.lanes} * 8);
  }
  g.piece = std::max(g.piece, ceil_div(length, kMostPieces));
  g.pieces = static_cast<int>(ceil_div(length, g.piece));
  return g;
}

Tensor plan_reduce(const ReduceJob& job, Path path, ReducePlan& plan,
                   std::vector<ReduceInput>& inputs) {
  const Ints kept = job.axes.kept();
  const int64_t outer = size_along(job.elements, job.axes.outer);
  const int64_t inner = size_along(job.elements, job.axes.inner);
  const int64_t element_bytes = path == Path::kStrided ? 1 : job.sources[0].tensor->dtype().bytes();
  plan.geometry = reduce_geometry(path, outer, size_along(job.elements, job.axes.reduced), inner,
                                  element_bytes);
  for (const Source& in : job.sources) {
    inputs.push_back({make_operand(in, walk(*in.tensor, job.elements, job.axes.reduced)),
                      make_indexer(walk(*in.tensor, job.elements, kept))});
  }
  const auto output = [](const Tensor& to, const Walk& order, int64_t piece_stride) {
    const DTypeInfo& dtype = *to.dtype().info();
    return ReduceOutput{to.data(), dtype.repr, dtype.format, make_indexer(order), piece_stride};
  };
  const int64_t pieces = plan.geometry.pieces;
  if (pieces == 1) {
    plan.output = output(job.result, walk(job.result, job.elements, kept), 0);
    return {};
  }
  Tensor partials = job.allocate_partials(pieces);
  plan.output = output(partials, {2, {inner, outer}, {1, pieces * inner}}, inner);
  return partials;
}

}  // namespace opforge::cuda
