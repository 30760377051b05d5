#include "opforge/kernels/cuda/plans.h"

#include <bit>

namespace opforge::cuda {
namespace {

constexpr int64_t kMostPieces = 65535;  // CUDA's limit on gridDim.y.

Indexer make_indexer(const Walk& walk) {
  Indexer indexer;
  indexer.rank = walk.rank;
  for (int axis = 0; axis < walk.rank; ++axis) {
    indexer.size[axis] = Divisor(walk.size[axis]);
    indexer.stride[axis] = walk.stride[axis];
  }
  return indexer;
}

Operand make_operand(const Source& source, const Walk& walk) {
  const DTypeInfo& own = *source.tensor->dtype().info();
  const DTypeInfo& cast = *source.as.info();
  return {source.tensor->data(), own.repr,   source.rounds(),    cast.repr,
          cast.format,           own.format, make_indexer(walk), source.is_position};
}

bool packs_suit(const Launcher& launcher, const MapPlan& plan, size_t inputs, size_t outputs) {
  for (size_t k = 0; k < inputs + outputs; ++k) {
    const Operand& operand = plan.operands[k];
    if (operand.is_position) return false;
    if (operand.data == nullptr) continue;
    const bool is_wide_scalar = k < inputs && operand.repr == Repr::kFloat32 &&
                                launcher.storage[k] >= Repr::kFloat16 &&
                                operand.indexer.rank == 1 && operand.indexer.stride[0] == 0;
    if (operand.rounds || (operand.repr != launcher.storage[k] && !is_wide_scalar)) return false;
    if (k >= inputs && !operand.indexer.dense()) return false;
    if (operand.indexer.rank > 1 && plan.count >= kSmallIndex) return false;
  }
  return true;
}

bool direct_reduce_suits(const Launcher& launcher, const ReduceJob& job) {
  const Source& source = job.sources[0];
  const Tensor& in = *source.tensor;
  if (!source.is_as_stored() || in.dtype().repr() != launcher.storage[0]) return false;
  if (!walk(in, job.elements, job.axes.all()).dense()) return false;
  const int64_t inner = size_along(job.elements, job.axes.inner);
  if (launcher.path == Path::kRows) return inner == 1;
  return inner * in.dtype().bytes() % kPackBytes == 0 && aligned(in.data(), kPackBytes);
}

// The smallest power of two that reaches `wanted`, up to `most`.
int threads_for(int64_t wanted, int most) {
  return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(wanted, most)));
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

int plan_map(const MapJob& job, MapPlan& plan) {
  const Shape& elements = job.leader.shape();
  const Ints axes = memory_order(job.leader, elements.size());
  plan.count = job.leader.size();
  Operand* operand = plan.operands;
  for (const Source& in : job.sources) {
    *operand++ = make_operand(in, walk(*in.tensor, elements, axes));
  }
  for (const Tensor* out : job.sinks) {
    *operand++ =
        out != nullptr ? make_operand(source(*out), walk(*out, elements, axes)) : Operand();
  }
  if (job.kernel != nullptr) return job.kernel->variant;
  const DType from = job.sources[0].tensor->dtype();
  if (from != job.leader.dtype() || job.sources[0].is_position)
    return static_cast<int>(from.info()->compute);
  plan.operands[0].repr = plan.operands[1].repr = word_repr(from.bytes());
  return static_cast<int>(plan.operands[0].repr);
}

const Launcher& choose_launcher(const Launcher* table, int variant, const MapPlan& plan,
                                size_t inputs, size_t outputs) {
  for (;; ++table) {
    if (table->variant != variant) continue;
    if (table->path == Path::kGeneral || packs_suit(*table, plan, inputs, outputs)) return *table;
  }
}

const Launcher& choose_launcher(const Launcher* table, int variant, const ReduceJob& job) {
  for (;; ++table) {
    if (table->variant != variant) continue;
    if (table->path == Path::kGeneral || direct_reduce_suits(*table, job)) return *table;
  }
}

ReduceGeometry reduce_geometry(Path path, int64_t outer, int64_t length, int64_t inner,
                               int64_t element_bytes) {
  ReduceGeometry g;
  g.outputs = outer * inner;
  g.length = length;
  g.inner = inner;
  const int64_t pack = kPackBytes / element_bytes;
  if (path == Path::kRows) {
    const int64_t chunk = 65536 / element_bytes;
    g.piece = std::min(length, outer < 1024 ? chunk : 64 * chunk);
    g.lanes = threads_for(ceil_div(g.piece, pack * kReduceUnroll), kReduceThreads);
    g.tiles = ceil_div(outer, kReduceThreads / g.lanes);
  } else if (path == Path::kColumns) {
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

Tensor plan_reduce(const ReduceJob& job, Path path, ReducePlan& plan) {
  const Ints kept = job.axes.kept();
  const int64_t outer = size_along(job.elements, job.axes.outer);
  const int64_t inner = size_along(job.elements, job.axes.inner);
  const int64_t element_bytes = path == Path::kGeneral ? 1 : job.sources[0].tensor->dtype().bytes();
  plan.combiner = job.combiner;
  plan.geometry = reduce_geometry(path, outer, size_along(job.elements, job.axes.reduced), inner,
                                  element_bytes);
  ReduceInput* next = plan.inputs;
  const auto add = [&](const Source& operand) {
    *next++ = {make_operand(operand, walk(*operand.tensor, job.elements, job.axes.reduced)),
               make_indexer(walk(*operand.tensor, job.elements, kept))};
  };
  for (const Source& in : job.sources) add(in);
  for (const Tensor* sink : job.sinks) add(source(*sink));
  const int64_t pieces = plan.geometry.pieces;
  if (pieces == 1) {
    plan.output = {make_operand(source(job.result), walk(job.result, job.elements, kept)), 0};
    return {};
  }
  Tensor partials = job.allocate_partials(pieces);
  const Walk outputs = {.rank = 2, .size = {inner, outer}, .stride = {1, pieces * inner}};
  plan.output = {make_operand(source(partials), outputs), inner};
  return partials;
}

}  // namespace opforge::cuda
