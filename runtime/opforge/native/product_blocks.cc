#include "opforge/native/product_blocks.h"

#include <span>

#include "opforge/device/memory.h"
#include "opforge/device/threads.h"

namespace opforge::native {
namespace {

using Copy = ProductPlan::Copy;
using Form = ProductPlan::Form;

constexpr int kMostColumns = 1024;  // Of a block. The tables below have room for so many.
constexpr int kDotTerms = 4096;     // So a lane adds no more in a row than a tile's does.
constexpr int kPackedRows = 48;     // Of a transposed left factor: whole tiles, and whole vectors.
constexpr int64_t kLineBytes = 64;

int64_t count_of(const Group& group) { return static_cast<int64_t>(points_of(group)); }

struct Span {
  int64_t end() const { return first + count; }
  // Its part from `at` on, of `most` points at most.
  Span part(int64_t at, int64_t most) const { return {at, std::min(most, end() - at)}; }
  int size() const { return static_cast<int>(count); }

  int64_t first;
  int64_t count;
};

// Cuts `count` points into parts of about one length, which is a multiple of `unit`.
struct Cut {
  Cut(int64_t points, int64_t longest, int64_t step)
      : count(points), unit(step), parts(ceil_div(points, longest)) {}

  int64_t units() const { return ceil_div(count, unit); }
  int64_t longest() const { return ceil_div(units(), parts) * unit; }
  Span operator[](int64_t part) const {
    if (parts == 1) return {0, count};
    const auto edge = [&](int64_t k) {
      return std::min((units() / parts * k + std::min(k, units() % parts)) * unit, count);
    };
    return {edge(part), edge(part + 1) - edge(part)};
  }

  int64_t count;
  int64_t unit;
  int64_t parts;
};

struct Block {
  Span rows;
  Span columns;
  Span terms;
  Contraction::Operand operands[kRoles];
};

// What all threads share. Each path has the operands that a loop walks together.
struct Blocks {
  Blocks(const Contraction& contraction, const ProductPlan& chosen, Segments own, int threads)
      : job(contraction),
        plan(chosen),
        segments(own),
        loops(product_loops(job.type)),
        is_tiled(plan.form == Form::kTiles),
        rows(count_of(plan.rows), is_tiled ? kBlockRows : 16 * kStreamRows,
             is_tiled ? kTileRows : kStreamRows),
        columns(count_of(plan.columns), widest(), plan.form == Form::kDots ? 4 : loops.lanes),
        terms(count_of(plan.terms), ceil_div(count_of(plan.terms), own.count), 1) {
    terms.parts = own.count;
    while (count() < 8 * threads && count() % threads != 0 && cut_finer()) {
    }
  }

  int64_t widest() const {
    // With one tile of rows or a few, a packed block is best used while it is in the L1 cache.
    if (is_tiled && points_of(plan.rows) <= 4 * kTileRows) return 2 * loops.panel;
    if (plan.form == Form::kDots && points_of(plan.rows) > kStreamRows) return 16;
    return is_tiled ? kPackedPanels * loops.panel : kMostColumns;
  }

  // Of one packing. With few columns there is room for more, so the left rows are read in longer
  // stretches.
  int64_t packed_terms() const {
    return std::min<int64_t>(terms.longest(),
                             columns.longest() <= 2 * loops.panel ? kMostColumns : kTileTerms);
  }

  // More parts of the rows repeat the packing, and more of the columns only read the left again.
  bool cut_finer() {
    const bool has_rows = rows.parts < rows.units();
    const bool is_narrow =
        columns.longest() < 2 * loops.panel || 4 * columns.longest() < rows.longest();
    Cut& cut = has_rows && is_tiled && is_narrow ? rows : columns;
    return cut.parts < cut.units() && ++cut.parts > 0;
  }

  int64_t count() const { return count_of(plan.batch) * terms.parts * columns.parts * rows.parts; }

  Block operator[](int64_t index) const {
    const auto next = [&](int64_t size) {
      return size == 1 ? 0 : std::exchange(index, index / size) % size;
    };
    Block block = {rows[next(rows.parts)], columns[next(columns.parts)], {}, {}};
    const int64_t segment = next(terms.parts);
    block.terms = terms[segment];
    int64_t offsets[kRoles] = {0, 0, segment * segments.stride, 0};
    for (const Contraction::Axis& axis : plan.batch) {
      const int64_t at = next(axis.size);
      for (int role = 0; role < kRoles; ++role) offsets[role] += at * axis.stride[role];
    }
    for (const Role role : {kLeft, kRight, kResult, kAddend}) {
      if (job.has(role)) block.operands[role] = job.operands[role].moved(offsets[role]);
    }
    return block;
  }

  const Contraction& job;
  const ProductPlan& plan;
  Segments segments;
  const ProductLoops& loops;
  bool is_tiled;
  Cut rows;
  Cut columns;
  Cut terms;
  const ProductLoops& of_left = product_loops(job.operands[kLeft].dtype);
  const ProductLoops& of_right = product_loops(job.operands[kRight].dtype);
  const ProductLoops& of_result = product_loops(job.operands[kResult].dtype);
  Path left_rows{plan.rows, kLeft};
  Path result_rows{plan.rows, kResult, kAddend};
  Path result_columns{plan.columns, kResult, kAddend};
  Path factor_columns{plan.columns, kRight, kLeft};
  Path factor_terms{plan.terms, kRight, is_tiled ? kRight : kLeft};
  Path left_terms{plan.terms, kLeft};
};

// One thread's memory.
class Worker {
 public:
  explicit Worker(const Blocks& blocks)
      : all_(blocks), bytes_(blocks.job.type.bytes()), panel_(blocks.loops.panel) {
    // A pitch of a power of two would put all rows into the same sets of the cache.
    pitch_ = ceil_div(all_.columns.longest(), panel_) * panel_ + all_.loops.lanes;
    const int64_t terms = ceil_div(all_.packed_terms(), all_.loops.lanes) * all_.loops.lanes;
    terms_ = terms;
    const bool is_one_pass = all_.is_tiled && all_.terms.longest() <= terms;
    const int64_t sums = (is_one_pass ? kTileRows : all_.rows.longest()) * pitch_;
    const int64_t panels = all_.is_tiled ? terms * pitch_ : 0;
    const int64_t left = all_.is_tiled && all_.plan.left != Copy::kNone
                             ? kPackedRows * (terms + all_.loops.lanes)
                             : 0;
    size_t room = (sums + panels + left) * bytes_ + kLineBytes;
    void* first = small_;
    if (room > sizeof small_) {
      large_ = allocate({static_cast<int64_t>(room)}, dtype_of<uint8_t>());
      first = large_.data();
    }
    sums_ = static_cast<std::byte*>(std::align(kLineBytes, 1, first, room));
    panels_ = sums_ + sums * bytes_;
    left_ = panels_ + panels * bytes_;
  }

  void run(const Block& block) {
    all_.result_rows.offsets(block.rows.first, block.rows.size(), result_rows_, addend_rows_);
    all_.left_rows.offsets(block.rows.first, block.rows.size(), left_rows_);
    stored_ = all_.result_columns.runs(block.columns.first, block.columns.size(), stored_room_);
    all_.is_tiled ? run_tiles(block) : run_streams(block);
  }

 private:
  void store(const Block& block, const std::byte* sums, int first_row, int rows) const {
    all_.of_result.store({sums,
                          pitch_,
                          block.operands[kResult].data,
                          block.operands[kAddend].data,
                          {result_rows_ + first_row, rows},
                          addend_rows_ + first_row,
                          stored_,
                          all_.job.adds});
  }

  // ---- Sweeps and dots.

  void run_streams(const Block& block) {
    const bool is_sweep = all_.plan.form == Form::kSweep;
    const Path& along = is_sweep ? all_.factor_columns : all_.factor_terms;
    Stream job = {
        sums_, pitch_, false,  block.operands[kLeft].data, block.operands[kRight].data, {},
        {},    {},     others_};
    const auto [first, count] = std::pair(block.columns.first, block.columns.size());
    if (is_sweep) {
      job.runs = along.runs(first, count, runs_);
    } else {
      job.offsets = all_.factor_columns.offsets(first, count, offsets_, others_);
    }
    const bool has_tiles = along.step() == 1 && (!is_sweep || along.other_step() == 0);
    const int tile = has_tiles ? kStreamRows : 1;
    // Each run of terms takes a place in the table.
    const int64_t most = is_sweep || along.length() < 8 ? kMostColumns : kDotTerms;
    for (int64_t at = block.terms.first; at < block.terms.end(); at += most, job.adds = true) {
      const int terms = block.terms.part(at, most).size();
      if (is_sweep) {
        job.offsets = all_.factor_terms.offsets(at, terms, offsets_, others_);
      } else {
        job.runs = along.runs(at, terms, runs_);
      }
      for (int row = 0; row < block.rows.count; row += tile) {
        job.sums = sums_ + row * pitch_ * bytes_;
        job.rows = {left_rows_ + row, std::min(tile, block.rows.size() - row)};
        (is_sweep ? all_.of_right.sweep : all_.of_right.dots)(job);
      }
    }
    store(block, sums_, 0, block.rows.size());
  }

  // ---- Tiles.

  void run_tiles(const Block& block) {
    const Cut passes(block.terms.count, terms_, all_.loops.lanes);
    for (int64_t pass = 0; pass < passes.parts; ++pass) {
      const Span terms = {block.terms.first + passes[pass].first, passes[pass].count};
      pack_right(block, terms);
      Tiles job = {sums_, pitch_, pass > 0, {}, {}, {}, panels_, block.columns.size(), 0};
      for (int row = 0; row < block.rows.count; row += kTileRows) {
        const int rows = std::min(kTileRows, block.rows.size() - row);
        std::byte* sums = sums_ + (passes.parts > 1 ? row * pitch_ * bytes_ : 0);
        job.sums = sums;
        find_left(block, terms, row, job);
        job.rows.count = rows;
        all_.loops.tiles(job);
        if (pass + 1 == passes.parts) store(block, sums, row, rows);
      }
    }
  }

  // Into panels, each of which has all of its columns for one term after the other.
  void pack_right(const Block& block, Span terms) {
    const auto [first, count] = std::pair(block.columns.first, block.columns.size());
    const std::byte* right = block.operands[kRight].data;
    const int lanes = all_.loops.lanes;
    if (all_.plan.right == Copy::kAlong) {
      const Runs runs = all_.factor_columns.vectors(first, count, runs_, lanes, true);
      for (Run& run : std::span(runs_, runs.count)) {
        run.place += (run.place & -panel_) * (terms.size() - 1);
      }
      const Offsets offsets = all_.factor_terms.offsets(terms.first, terms.size(), offsets_);
      return all_.of_right.pack({panels_, panel_, right, offsets, runs});
    }
    const Runs runs = all_.factor_terms.vectors(terms.first, terms.size(), runs_, lanes, false);
    all_.factor_columns.offsets(first, count, offsets_);
    for (int column = 0; column < count; column += panel_) {
      all_.of_right.pack_across({panels_ + column * terms.count * bytes_,
                                 panel_,
                                 right,
                                 {offsets_ + column, std::min(panel_, count - column)},
                                 runs});
    }
  }

  // Points `job` at a tile of the left factor's rows, or at a copy in the type of the sums.
  void find_left(const Block& block, Span terms, int row, Tiles& job) {
    const Copy copy = all_.plan.left;
    const std::byte* left = block.operands[kLeft].data;
    const int lanes = all_.loops.lanes;
    const int rows = block.rows.size();
    if (row == 0) {
      job.left = copy == Copy::kNone ? left : left_;
      job.terms = all_.left_terms.offsets(terms.first, terms.size(), offsets_);
      if (copy == Copy::kAcross) {
        left_runs_ = all_.left_terms.vectors(terms.first, terms.size(), runs_, lanes, true);
      }
      if (copy != Copy::kNone)
        job.terms = evenly(terms.size(), copy == Copy::kAlong ? kPackedRows : 1, others_);
    }
    if (copy == Copy::kNone) {
      job.rows.first = left_rows_ + row;
      job.ahead = row + kTileRows < rows ? left_rows_[row + kTileRows] - left_rows_[row] : 0;
    } else if (copy == Copy::kAcross) {
      const Offsets own = {left_rows_ + row, std::min(kTileRows, rows - row)};
      all_.of_left.pack({left_, terms_ + lanes, left, own, left_runs_});
      job.rows = evenly(kTileRows, terms_ + lanes, copied_rows_);
    } else {
      if (row % kPackedRows == 0) {
        const int count = std::min(kPackedRows, rows - row);
        const Runs runs = all_.left_rows.vectors(block.rows.first + row, count, runs_, lanes, true);
        all_.of_left.pack({left_, kPackedRows, left, {offsets_, terms.size()}, runs});
        evenly(kPackedRows, 1, copied_rows_);
      }
      job.rows.first = copied_rows_ + row % kPackedRows;
    }
  }

  static Offsets evenly(int count, int64_t step, int64_t* room) {
    for (int k = 0; k < count; ++k) room[k] = k * step;
    return {room, count};
  }

  const Blocks& all_;
  int64_t bytes_;
  int panel_;
  int64_t pitch_;
  int64_t terms_;  // The most of one packing.
  Tensor large_;
  std::byte* sums_;
  std::byte* panels_;
  std::byte* left_;
  Runs stored_;
  Runs left_runs_;
  int64_t left_rows_[kBlockRows];
  int64_t result_rows_[kBlockRows];
  int64_t addend_rows_[kBlockRows];
  int64_t copied_rows_[kPackedRows];
  int64_t offsets_[kMostColumns];
  int64_t others_[kMostColumns];
  Run runs_[kMostColumns];
  Run stored_room_[kMostColumns];
  std::byte small_[20 << 10];
};

}  // namespace

void run_blocks(const Contraction& job, const ProductPlan& plan, Segments segments, int threads) {
  const Blocks blocks(job, plan, segments, threads);
  const int64_t count = blocks.count();
  const Cut shares(count, ceil_div(count, threads), 1);
  parallel_for(shares.parts, 1, [&](int64_t first, int64_t stop) {
    const auto worker = std::make_unique<Worker>(blocks);  // Too large for a small stack.
    for (int64_t k = shares[first].first; k < shares[stop - 1].end(); ++k) worker->run(blocks[k]);
  });
}

}  // namespace opforge::native
