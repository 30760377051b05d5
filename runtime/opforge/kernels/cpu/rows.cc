// The driver of row programs.
#include <cstring>

#include "opforge/device/memory.h"
#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/mapper.h"
#include "opforge/kernels/cpu/row_operands.h"
#include "opforge/kernels/families.h"

namespace opforge::cpu {
namespace {

constexpr int64_t kWord = sizeof(uint64_t);  // Room for an element of any type.
constexpr int64_t kUsualPieces = 32;
constexpr int64_t kLongestPiece = 128;      // In rows, which are added one by one.
constexpr int64_t kElementsPerPartial = 8;  // At least, so that the partial sums are small.

// What all threads share: the layout, and the memory for what is summed.
struct Plan {
  explicit Plan(const RowJob& of)
      : job(of),
        layout(of),
        loop(of.program.kernel.loop<RowLoop>(current_isa(), of.program.variant)),
        partial_sums(of.sinks.size()) {
    plan_sums();
    const RowSteps& steps = job.steps();
    for (size_t k = 0; layout.tiles > 1 && k < steps.totals.size(); ++k) {
      const DType type = job.type(job.sources.size() + job.sinks.size() + k);
      const Ints order = layout.way == RowLayout::kAlong ? Ints{1, 0} : Ints{0, 1};
      tile_totals.push_back(allocate({layout.tiles, layout.rows}, type, Device::cpu(), order));
      totals.push_back(allocate({layout.rows}, type));
    }
  }

  // Each piece of the rows adds to its own copy of a summed output. Pieces depend on the shape
  // alone, so any number of threads gives the same bits.
  void plan_sums() {
    int64_t largest = 0;
    for (size_t k = 0; k < job.sinks.size(); ++k) {
      if (job.is_summed(k)) largest = std::max(largest, job.sinks[k]->size());
    }
    const int64_t least = layout.way == RowLayout::kAlong ? 1 : kGranule;
    piece = least;
    if (largest == 0) return;
    has_sums = true;
    piece = std::max(std::min(ceil_div(layout.rows, kUsualPieces), kLongestPiece),
                     ceil_div(kElementsPerPartial * largest, layout.length));
    piece = ceil_div(piece, least) * least;
    for (size_t k = 0; k < job.sinks.size(); ++k) {
      if (!job.is_summed(k)) continue;
      const DType type = job.type(job.sources.size() + k);
      partial_sums[k] = allocate({pieces(), job.sinks[k]->size()}, type);
    }
  }

  int64_t pieces() const { return ceil_div(layout.rows, piece); }

  // The first piece's copy of a summed output, laid out in the order of the walk.
  Tensor first_copy(size_t sink) const {
    const Tensor& target = *job.sinks[sink];
    const Strides own = broadcast_strides(target, job.elements.size());
    Shape shape(job.elements.size(), 1);
    Strides strides(shape.size(), 0);
    int64_t stride = 1;
    for (size_t i = layout.axes.size(); i-- > 0;) {
      const int64_t axis = layout.axes[i];
      if (own[axis] == 0) continue;
      shape[axis] = job.elements[axis];
      strides[axis] = std::exchange(stride, stride * shape[axis]);
    }
    return partial_sums[sink].as_strided(shape, strides);
  }

  void add_pieces() const {
    for (size_t k = 0; k < job.sinks.size(); ++k) {
      const Tensor& all = partial_sums[k];
      if (!all.defined()) continue;
      const Tensor sums = allocate({all.shape()[1]}, all.dtype());
      kernels::reduce(Combiner::kSum, source(all), all.shape(), sums);
      const Tensor like = first_copy(k);
      const Tensor& target = *job.sinks[k];
      kernels::copy(target.as_strided(like.shape(), broadcast_strides(target, like.ndim())),
                    sums.as_strided(like.shape(), like.strides()));
    }
  }

  const RowJob& job;
  RowLayout layout;
  RowLoop loop;
  int64_t piece = 1;  // The rows of one task.
  bool has_sums = false;
  std::vector<Tensor> partial_sums;  // By sink.
  // By total, if a row has several tiles.
  std::vector<Tensor> tile_totals;
  std::vector<Tensor> totals;
};

// One thread's share of the work.
class Worker {
 public:
  // `steps` has a bit for each that is to run.
  Worker(const Plan& plan, uint32_t steps) : plan_(plan), job_(plan.job), layout_(plan.layout) {
    const RowSteps& program = job_.steps();
    tile_.steps = steps;
    tile_.length = layout_.length;
    tile_.kept_bytes = layout_.room() * kWord + kStagger;
    const size_t operands = job_.sources.size() + job_.sinks.size();
    const int64_t totals = std::ssize(plan.totals) * kGranule * kWord;
    int64_t bytes = kCacheLine + totals + (program.keeps + 1) * tile_.kept_bytes;
    for (size_t k = 0; k < operands; ++k) bytes += buffer_bytes(k);
    memory_ = allocate({bytes}, dtype_of<uint8_t>());
    char* next = static_cast<char*>(memory_.data());
    next += -reinterpret_cast<uintptr_t>(next) % kCacheLine;
    const auto take = [&](int64_t size) { return std::exchange(next, next + size); };
    if (totals > 0) {
      tile_.totals = static_cast<decltype(tile_.totals)>(std::memset(take(totals), 0, totals));
    }
    tile_.kept = take(program.keeps * tile_.kept_bytes);
    char* spare = take(tile_.kept_bytes);
    inputs_.reserve(job_.sources.size());
    outputs_.reserve(job_.sinks.size());
    row_readers_.reserve(std::popcount(program.per_row));
    row_writers_.reserve(std::popcount(program.per_row));
    for (size_t k = 0; k < operands; ++k) add_operand(k, take(buffer_bytes(k)), spare);
  }

  // Tiles [first, last) of the rows of some pieces.
  void run(int64_t first_piece, int64_t last_piece, int64_t first_tile, int64_t last_tile) {
    const int64_t step = plan_.has_sums ? 1 : last_piece - first_piece;
    for (int64_t piece = first_piece; piece < last_piece; piece += step) {
      if (plan_.has_sums && runs(job_.steps().stores)) clear_sums(piece);
      const int64_t end = std::min((piece + step) * plan_.piece, layout_.rows);
      for (int64_t row = piece * plan_.piece, rows = 0; row < end; row += rows) {
        rows = std::min(kGranule, end - row);
        if (layout_.inner > 1) rows = std::min(rows, layout_.inner - row % layout_.inner);
        run_batch(piece, row, rows, first_tile, last_tile);
      }
      for (RowOutput& output : outputs_) output.flush();
    }
  }

 private:
  // Keeps the buffers from competing for the same lines of the cache.
  static constexpr int64_t kStagger = 5 * kCacheLine;

  // An operand with one value for each row. The buffer holds those of a batch.
  template <class Access>
  struct PerRow {
    template <class... Arguments>
    PerRow(size_t operand, char* room, const Arguments&... arguments)
        : index(operand), buffer(room), access(arguments...) {}

    size_t index;
    char* buffer;
    Access access;
  };

  bool runs(int step) const { return step >= 0 && (tile_.steps >> step & 1) != 0; }
  bool finishes() const { return runs(job_.steps().count - 1); }

  int64_t buffer_bytes(size_t k) const {
    return (job_.is_per_row(k) ? kGranule : layout_.room()) * job_.type(k).bytes() + kStagger;
  }

  void add_operand(size_t k, char* buffer, char* spare) {
    tile_.operands[k] = buffer;
    if (k < job_.sources.size()) {
      if (job_.is_per_row(k)) {
        row_readers_.emplace_back(k, buffer, job_.sources[k], job_.type(k), job_.kept,
                                  job_.axes.kept(), Traffic::kCached);
      } else if ((job_.steps().reads[k] & tile_.steps) != 0 && layout_.length > 0) {
        inputs_.emplace_back(layout_, job_, k, buffer, spare);
      }
      return;
    }
    const size_t sink = k - job_.sources.size();
    if (job_.sinks[sink] == nullptr) {  // With the pace 0, all of it goes to one granule.
      std::memset(buffer, 0, kGranule * job_.type(k).bytes());
      return;
    }
    if (job_.is_per_row(k)) {
      row_writers_.emplace_back(k, buffer, *job_.sinks[sink], job_.type(k), job_.kept,
                                job_.axes.kept(), Traffic::kCached);
    } else if (runs(job_.steps().stores)) {
      const bool sums = job_.is_summed(sink);
      outputs_.emplace_back(layout_, job_, k, sums ? plan_.first_copy(sink) : *job_.sinks[sink],
                            sums, buffer, spare);
    }
  }

  void clear_sums(int64_t piece) const {
    for (const Tensor& all : plan_.partial_sums) {
      if (!all.defined()) continue;
      const int64_t size = all.shape()[1];
      const int64_t width = all.dtype().bytes();
      start_sum(static_cast<char*>(all.data()) + piece * size * width, size, width);
    }
  }

  // Up to a granule of rows, whose per-row operands move together.
  void run_batch(int64_t piece, int64_t row, int64_t rows, int64_t first_tile, int64_t last_tile) {
    for (PerRow<Reader>& in : row_readers_) {
      read_into(in.buffer, in.access, row, rows, job_.type(in.index).bytes());
    }
    const bool is_along = layout_.way == RowLayout::kAlong;
    tile_.rows = is_along ? 0 : rows;
    for (int64_t k = 0; k < (is_along ? rows : 1); ++k) {
      point_at(row_readers_, k);
      point_at(row_writers_, k);
      for (int64_t tile = first_tile; tile < last_tile; ++tile) {
        const int64_t column = tile * layout_.tile;
        const int64_t columns = std::min(layout_.tile, layout_.length - column);
        run_patch(piece, {row + k, is_along ? 1 : rows, column, columns});
      }
      if (k == 0 && is_along && layout_.tiles == 1 && try_in_steps(row, rows)) break;
    }
    if (tile_.has_fault) fail<IndexError>(tile_.fault);
    if (!finishes() || first_tile > 0) return;
    for (PerRow<Writer>& out : row_writers_) {
      out.access.open(row, rows);
      out.access.close(out.buffer, rows);
    }
  }

  // The rows after a batch's first, if its operands only move on from row to row. Finding them
  // anew would take a sixth of a short row's time.
  bool try_in_steps(int64_t first, int64_t rows) {
    const Patch patch = {first, 1, 0, layout_.length};
    int64_t steps[kMaxOperands] = {};
    const auto has_step = [&](auto& operand) {
      const std::optional<int64_t> step = operand.step(patch, rows, tile_);
      steps[operand.index()] = step.value_or(0);
      return step.has_value();
    };
    if (!std::all_of(inputs_.begin(), inputs_.end(), has_step)) return false;
    if (!std::all_of(outputs_.begin(), outputs_.end(), has_step)) return false;
    for (const auto& own : row_readers_) steps[own.index] = job_.type(own.index).bytes();
    for (const auto& own : row_writers_) steps[own.index] = job_.type(own.index).bytes();
    const size_t operands = job_.sources.size() + job_.sinks.size();
    for (int64_t row = 1; row < rows; ++row) {
      for (size_t k = 0; k < operands; ++k) {
        tile_.operands[k] = static_cast<char*>(tile_.operands[k]) + steps[k];
      }
      for (int k = 0; k < tile_.streams; ++k) {
        tile_.ahead[k].address += tile_.ahead[k].width * layout_.length;
      }
      plan_.loop(tile_, job_.program.constants);
    }
    return true;
  }

  template <class Operands>
  void point_at(const Operands& operands, int64_t row) {
    for (const auto& operand : operands) {
      tile_.operands[operand.index] = operand.buffer + row * job_.type(operand.index).bytes();
    }
  }

  void run_patch(int64_t piece, const Patch& patch) {
    tile_.count = patch.columns * (tile_.rows > 0 ? kGranule : 1);
    tile_.streams = 0;
    for (RowInput& input : inputs_) {
      input.load(patch, tile_);
      input.look_ahead(patch, tile_);
    }
    for (RowOutput& output : outputs_) {
      output.open(patch, piece, tile_);
      output.look_ahead(patch, tile_);
    }
    if (tile_.totals != nullptr) load_totals(patch);
    plan_.loop(tile_, job_.program.constants);
    if (tile_.totals != nullptr) store_totals(patch);
    for (RowOutput& output : outputs_) output.close(patch);
  }

  void load_totals(const Patch& patch) {
    for (size_t k = 0; k < plan_.totals.size(); ++k) {
      if (tile_.steps >> job_.steps().totals[k].step <= 1) continue;  // Its step is not done yet.
      const int64_t width = plan_.totals[k].dtype().bytes();
      const char* first = static_cast<char*>(plan_.totals[k].data()) + patch.row * width;
      const Runs runs = tile_.rows > 0 ? Runs{patch.rows, 1, 1, 0} : Runs{kGranule, 0, 1, 0};
      routines().gather[std::countr_zero<uint64_t>(width)](tile_.totals[k], first, runs);
    }
  }

  void store_totals(const Patch& patch) const {
    for (size_t k = 0; k < plan_.totals.size(); ++k) {
      if (!runs(job_.steps().totals[k].step)) continue;
      const int64_t width = plan_.totals[k].dtype().bytes();
      const Strides& strides = plan_.tile_totals[k].strides();
      const int64_t place = patch.column / layout_.tile * strides[0] + patch.row * strides[1];
      std::memcpy(static_cast<char*>(plan_.tile_totals[k].data()) + place * width, tile_.totals[k],
                  patch.rows * width);
    }
  }

  const Plan& plan_;
  const RowJob& job_;
  const RowLayout& layout_;
  Tensor memory_;
  RowTile tile_;
  Stages<RowInput> inputs_;
  SmallVector<RowOutput, 1> outputs_;
  SmallVector<PerRow<Reader>, 1> row_readers_;
  SmallVector<PerRow<Writer>, 1> row_writers_;
};

// The first `tiles` tiles of every row. A piece's sums are added in order, so by one thread.
void run_steps(const Plan& plan, uint32_t steps, int64_t tiles) {
  const RowLayout& layout = plan.layout;
  const int stores = plan.job.steps().stores;
  const bool sums = plan.has_sums && (steps >> stores & 1) != 0;
  const int64_t pieces = plan.pieces();
  const int64_t shares = sums ? 1 : tiles;
  const int64_t task_size = plan.piece * layout.tile * (tiles / shares);
  const int64_t grain = ceil_div(elements_per_thread(&plan.job.program) / 2, task_size);
  parallel_for(pieces * shares, grain, [&](int64_t begin, int64_t end) {
    Worker worker(plan, steps);
    if (shares == 1) worker.run(begin, end, 0, tiles);
    for (int64_t task = begin, count = 0; shares > 1 && task < end; task += count) {
      count = std::min(end - task, tiles - task % tiles);
      worker.run(task / tiles, task / tiles + 1, task % tiles, task % tiles + count);
    }
    finish_traffic(layout.traffic);
  });
}

// The totals of each tile are combined in an order that depends on the shape alone.
void run_in_tiles(const Plan& plan) {
  const RowSteps& steps = plan.job.steps();
  for (int step = 0; step < steps.count; ++step) {
    const bool loops = step + 1 < steps.count || step == steps.stores;
    run_steps(plan, 1U << step, loops ? plan.layout.tiles : 1);
    for (size_t k = 0; k < steps.totals.size(); ++k) {
      if (steps.totals[k].step != step) continue;
      const Tensor& parts = plan.tile_totals[k];
      kernels::reduce(steps.totals[k].combiner, source(parts), parts.shape(), plan.totals[k]);
    }
  }
}

}  // namespace

void run(const RowJob& job) {
  const Plan plan(job);
  plan.layout.tiles == 1 ? run_steps(plan, ~0U, 1) : run_in_tiles(plan);
  plan.add_pieces();
}

}  // namespace opforge::cpu
