// The reduce family's driver.
#include <cstring>

#include "opforge/device/memory.h"
#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/reducer.h"
#include "opforge/kernels/families.h"

namespace opforge::cpu {
namespace {

constexpr int64_t kBlocksPerRowPiece = 32;
constexpr int64_t kStepsPerColumnPiece = 128;
constexpr int64_t kStrip = 4096;  // Columns whose totals stay in the L1 cache.

Access with_order(Access access, const ReduceLayout& layout) {
  access.is_in_order = layout.strips == 1;
  return access;
}

// 16-bit floats are summed as they are stored, where each block has a granule of them.
DType term_type(const ReduceJob& job, const ReduceLayout& layout) {
  if (job.kernel != nullptr || job.combiner != Combiner::kSum || layout.inner != 1) {
    return job.accumulator;
  }
  const DType stored = job.sources[0].tensor->dtype();
  const bool is_half = stored.repr() == Repr::kFloat16 || stored.repr() == Repr::kBfloat16;
  const int64_t last_block = (layout.length - 1) % kFoldBlock + 1;
  const bool suits = is_half && job.sources[0].is_as_stored() && last_block >= kGranule &&
                     job.accumulator.repr() == Repr::kFloat32;
  return suits ? stored : job.accumulator;
}

}  // namespace

ReduceLayout::ReduceLayout(const ReduceJob& job) {
  ReduceAxes parts = job.axes;
  // Tiny slabs cost more to set up than to gather, so they are reduced as rows.
  if (size_along(job.elements, parts.reduced) * size_along(job.elements, parts.inner) < kGranule) {
    parts.outer = parts.kept();
    parts.inner = {};
  }
  axes = parts.all();
  outer = size_along(job.elements, parts.outer);
  length = size_along(job.elements, parts.reduced);
  inner = size_along(job.elements, parts.inner);
  rows_per_step = std::max<int64_t>(kBlock / inner, 1);
  piece = inner == 1 ? kBlocksPerRowPiece * kFoldBlock : kStepsPerColumnPiece * rows_per_step;
  pieces = ceil_div(length, piece);
  strips = ceil_div(inner, kStrip);
}

Partials::Partials(const ReduceJob& job, const ReduceLayout& layout)
    : job_(job), pieces_(layout.pieces), tensor_(job.arranged_result()) {
  const bool is_plain = tensor_.is_contiguous() && tensor_.dtype() == job.accumulator;
  is_result_ = is_plain && pieces_ == 1;
  if (is_result_) return;
  tensor_ =
      pieces_ > 1 ? job.allocate_partials(pieces_) : allocate(tensor_.shape(), job.accumulator);
}

void Partials::finish() const {
  if (pieces_ > 1) return job_.finish(tensor_);
  if (!is_result_) kernels::copy(job_.arranged_result(), tensor_);
}

Reducer::Reducer(const ReduceJob& job, const ReduceLayout& layout, const Partials& partials,
                 Access access)
    : layout_(layout),
      folds_(folds_for(job.combiner, job.accumulator)),
      fold_terms_(folds_.rows),
      partials_(static_cast<char*>(partials.tensor().data())),
      width_(job.accumulator.bytes()),
      mapper_(job.kernel, job.sources, {}, term_type(job, layout), job.elements, layout.axes,
              with_order(access, layout)) {
  if (const DType term = term_type(job, layout); term != job.accumulator) {
    fold_terms_ = routines().sum_half_rows[term.repr() == Repr::kBfloat16 ? 1 : 0];
  }
}

void Reducer::run_tasks(int64_t begin, int64_t end) {
  if (layout_.inner == 1 && layout_.length <= kFoldBlock) return short_rows(begin, end);
  for (int64_t task = begin; task < end; ++task) {
    const int64_t slab = task / layout_.strips / layout_.pieces;
    const int64_t piece = task / layout_.strips % layout_.pieces;
    const int64_t first = piece * layout_.piece;
    if (layout_.inner == 1) {
      row_piece(slab, piece);
    } else {
      columns(slab, first, std::min(first + layout_.piece, layout_.length), task % layout_.strips);
    }
  }
}

// As many whole rows at a time as a block holds.
void Reducer::short_rows(int64_t begin, int64_t end) {
  const int64_t length = layout_.length;
  const int64_t step = kFoldBlock / length;
  for (int64_t row = begin; row < end; row += step) {
    fold(partials_ + row * width_, row * length, std::min(step, end - row), length);
  }
}

void Reducer::row_piece(int64_t row, int64_t piece) {
  const int64_t end = std::min((piece + 1) * layout_.piece, layout_.length);
  // Bytes join alike in any order, so they may come in longer blocks.
  const int64_t longest = width_ == 1 ? 4 * kFoldBlock : kFoldBlock;
  int64_t blocks = 0;
  for (int64_t at = piece * layout_.piece; at < end; at += longest, ++blocks) {
    fold(totals_.bytes + blocks * width_, row * layout_.length + at, 1,
         std::min(longest, end - at));
  }
  folds_.rows(partial(row, piece), totals_.bytes, 1, blocks, false);
}

void Reducer::columns(int64_t slab, int64_t begin, int64_t end, int64_t strip) {
  if (layout_.rows_per_step > 1) return narrow_columns(slab, begin, end);
  const int64_t piece = begin / layout_.piece;
  const int64_t right = std::min((strip + 1) * kStrip, layout_.inner);
  char* totals = partial(slab, piece);
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t column = strip * kStrip; column < right; column += kFoldBlock) {
      take(totals + column * width_, (slab * layout_.length + row) * layout_.inner + column,
           std::min(kFoldBlock, right - column), row == begin);
    }
  }
}

// Keeps a step's rows of totals, and joins them at the piece's end.
void Reducer::narrow_columns(int64_t slab, int64_t begin, int64_t end) {
  const int64_t inner = layout_.inner;
  const int64_t piece = begin / layout_.piece;
  const int64_t step = std::min(layout_.rows_per_step, end - begin);
  for (int64_t row = begin; row < end; row += step) {
    const int64_t count = std::min(step, end - row) * inner;
    take(totals_.bytes, (slab * layout_.length + row) * inner, count, row == begin);
  }
  for (int64_t rows = step; rows > 1; rows -= rows / 2) {
    const char* upper = totals_.bytes + (rows - rows / 2) * inner * width_;
    folds_.columns(totals_.bytes, upper, rows / 2 * inner, false);
  }
  std::memcpy(partial(slab, piece), totals_.bytes, inner * width_);
}

void Reducer::take(char* totals, int64_t position, int64_t count, bool first) {
  const auto [values, prefetch] = mapper_.terms(position, count, terms_);
  if (first) {
    std::memcpy(totals, values, count * width_);
  } else {
    folds_.columns(totals, values, count, prefetch);
  }
}

void Reducer::fold(char* results, int64_t position, int64_t rows, int64_t length) {
  const auto [values, prefetch] = mapper_.terms(position, rows * length, terms_);
  fold_terms_(results, values, rows, length, prefetch);
}

char* Reducer::partial(int64_t slab, int64_t piece) const {
  return partials_ + (slab * layout_.pieces + piece) * layout_.inner * width_;
}

void run(const ReduceJob& job) {
  const ReduceLayout layout(job);
  const Partials partials(job, layout);
  const Access access = {traffic_for(total_bytes(job.sources), 0)};
  const int64_t task_size = layout.outer * layout.length * layout.inner / layout.tasks();
  parallel_for(layout.tasks(), ceil_div(elements_per_thread(job.kernel), task_size),
               [&](int64_t begin, int64_t end) {
                 Reducer(job, layout, partials, access).run_tasks(begin, end);
               });
  partials.finish();
}

}  // namespace opforge::cpu
