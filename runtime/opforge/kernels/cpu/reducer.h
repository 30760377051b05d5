// Reductions see the elements as (outer, length, inner) and reduce the middle axis in pieces, then
// reduce the pieces' results in the same way. Pieces depend on the shape alone, so any number of
// threads gives the same bits, and a float sum's error stays small.
#pragma once

#include "opforge/kernels/cpu/mapper.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cpu {

inline constexpr int64_t kFoldBlock = 1024;  // The terms that one call folds.

inline const Folds& folds_for(Combiner combiner, DType type) {
  return routines().folds[static_cast<int>(combiner)][static_cast<int>(type.repr())];
}

struct ReduceLayout {
  explicit ReduceLayout(const ReduceJob& job);

  Ints axes;  // The order of the elements.
  int64_t outer;
  int64_t length;
  int64_t inner;
  int64_t rows_per_step;  // Narrow rows are taken several at a time, to fill a block.
  int64_t piece;          // Of the length.
  int64_t pieces;
  int64_t strips;  // Into which wide rows are cut.

  // A task is one strip of one piece of one outer index, in that order from the inside.
  int64_t tasks() const { return outer * pieces * strips; }
};

// Where a reduction's pieces go, and how they become its result.
class Partials {
 public:
  Partials(const ReduceJob& job, const ReduceLayout& layout);

  const Tensor& tensor() const { return tensor_; }  // (outer, pieces, inner).
  void finish() const;

 private:
  const ReduceJob& job_;
  int64_t pieces_;
  bool is_result_ = false;
  Tensor tensor_;
};

// One thread's share of the work.
class Reducer {
 public:
  Reducer(const ReduceJob& job, const ReduceLayout& layout, const Partials& partials,
          Access access);

  void run_tasks(int64_t begin, int64_t end);

 private:
  void short_rows(int64_t begin, int64_t end);
  void row_piece(int64_t row, int64_t piece);
  void columns(int64_t slab, int64_t begin, int64_t end, int64_t strip);
  void narrow_columns(int64_t slab, int64_t begin, int64_t end);
  void take(char* totals, int64_t position, int64_t count, bool first);
  void fold(char* results, int64_t position, int64_t rows, int64_t length);
  char* partial(int64_t slab, int64_t piece) const;

  const ReduceLayout& layout_;
  Folds folds_;
  RowsLoop fold_terms_;
  char* partials_;
  int64_t width_;
  Mapper mapper_;
  Buffer totals_;
  alignas(64) char terms_[(kFoldBlock + kGranule) * 8];
};

}  // namespace opforge::cpu
