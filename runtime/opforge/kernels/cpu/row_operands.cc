#include "opforge/kernels/cpu/row_operands.h"

#include <cstring>

#include "opforge/core/overlap.h"
#include "opforge/kernels/cpu/reducer.h"

namespace opforge::cpu {
namespace {

constexpr int64_t kFewestColumns = kGranule / 2;
// The longest rows that stay in the L2 cache from step to step, and the tiles of longer ones.
constexpr int64_t kLongestRow = 1 << 17;
constexpr int64_t kRowTile = 1 << 12;
constexpr int64_t kLongestColumn = 1024;
constexpr int64_t kColumnTile = 128;
// Smaller operands are in the L2 cache already. Larger patches would drive each other out of it.
constexpr int64_t kPrefetchFromBytes = 256 << 10;
constexpr int64_t kLargestPrefetch = 1 << 15;
constexpr int64_t kColumnsAhead = 8;
// Shorter stretches are cheaper to read as any other input. A lane would drift in longer ones.
constexpr int64_t kShortestStretch = 4 * kGranule;
constexpr int64_t kLongestStretch = 128 * kGranule;

bool loops_once(const RowSteps& steps) {
  return steps.count == 1 || (steps.count == 2 && steps.stores < 1);
}

TransposeLoop transposer(int64_t width) {
  return routines().transpose[std::countr_zero<uint64_t>(width)];
}

bool is_same_for_all_rows(const Tensor& tensor, const Shape& elements, const Shape& kept) {
  const Strides strides = broadcast_strides(tensor, elements.size());
  for (size_t axis = 0; axis < kept.size(); ++axis) {
    if (kept[axis] != 1 && strides[axis] != 0) return false;
  }
  return true;
}

}  // namespace

RowLayout::RowLayout(const RowJob& job)
    : rows(job.rows()), length(job.length()), inner(size_along(job.elements, job.axes.inner)) {
  way = inner >= kFewestColumns ? kColumns : length < kGranule ? kShort : kAlong;
  axes = job.axes.all();
  if (way != kColumns) {
    inner = 1;
    axes = job.axes.kept();
    axes.append(job.axes.reduced.begin(), job.axes.reduced.end());
  }
  const int64_t piece = way == kAlong ? kRowTile : kColumnTile;
  const int64_t longest = way == kAlong ? kLongestRow : kLongestColumn;
  tile =
      length <= (loops_once(job.steps()) ? piece : longest) ? std::max<int64_t>(length, 1) : piece;
  tiles = std::max<int64_t>(ceil_div(length, tile), 1);
  prefetches = total_bytes(job.sources) + total_bytes(job.sinks) >= kPrefetchFromBytes;
  // The program's loops prefetch, so the writers need not.
  const bool streams = way != kColumns && traffic_for(job.sources, job.sinks) == Traffic::kStream;
  traffic = streams ? Traffic::kStream : Traffic::kCached;
}

void read_into(char* to, Reader& reader, int64_t position, int64_t count, int64_t width) {
  for (int64_t done = 0; done < count; done += kBlock, to += kBlock * width) {
    const int64_t part = std::min(kBlock, count - done);
    const void* values = reader.read(position + done, part, to);
    if (values != to) std::memcpy(to, values, padded(part) * width);
  }
}

void start_sum(char* to, int64_t count, int64_t width) {
  const uint64_t minus_zero = uint64_t{1} << (8 * width - 1);
  routines().gather[std::countr_zero<uint64_t>(width)](to, &minus_zero, {count, 0, 1, 0});
}

RowOperand::RowOperand(const RowLayout& layout, const RowJob& job, size_t index,
                       const Tensor& tensor, char* buffer, char* spare)
    : layout_(layout),
      index_(index),
      cursor_(tensor, job.elements, layout.axes),
      width_(job.type(index).bytes()),
      buffer_(buffer),
      spare_(spare) {}

int64_t RowOperand::position(const Patch& patch, int64_t column) const {
  const int64_t inner = layout_.inner;
  if (inner == 1) return patch.row * layout_.length + column;
  return (patch.row / inner * layout_.length + column) * inner + patch.row % inner;
}

bool RowOperand::is_run(const Patch& patch, int64_t stride) {
  if (layout_.way != RowLayout::kAlong || cursor_.stride() != stride) return false;
  cursor_.seek(position(patch, patch.column));
  return cursor_.run() >= patch.columns;
}

std::optional<int64_t> RowOperand::step_in_place(const Patch& patch, int64_t rows) {
  const Patch all = {patch.row, 1, 0, rows * patch.columns};
  if (patch.columns % kGranule != 0 || !is_run(all, 1)) return std::nullopt;
  return patch.columns * width_;
}

int64_t RowOperand::stretch_of(const Patch& patch) {
  if (layout_.way != RowLayout::kAlong || cursor_.stride() != 0) return 0;
  const int64_t first = position(patch, patch.column);
  cursor_.seek(first);
  int64_t stretch = std::min(cursor_.run(), patch.columns);
  if (stretch == 0 || stretch % kGranule != 0 || patch.columns % stretch != 0) return 0;
  if (stretch < patch.columns) {
    cursor_.seek(first + stretch);
    if (cursor_.run() % stretch != 0) return 0;
  }
  while (stretch > kLongestStretch && stretch % (2 * kGranule) == 0) stretch /= 2;
  return stretch <= kLongestStretch ? stretch : 0;
}

void RowOperand::look_ahead(const Patch& patch, RowTile& tile) {
  const int64_t count = patch.rows * patch.columns;
  if (!layout_.prefetches || layout_.way == RowLayout::kColumns || is_fixed_ ||
      cursor_.stride() != 1 || count > kLargestPrefetch || tile.streams == RowTile::kStreams) {
    return;
  }
  cursor_.seek(position(patch, patch.column) + count);
  tile.ahead[tile.streams++] = {cursor_.address(), cursor_.element_bytes()};
}

void RowOperand::prefetch_later(const Patch& patch, int64_t at) {
  if (!layout_.prefetches || is_fixed_ || cursor_.stride() != 1) return;
  cursor_.seek(at + kColumnsAhead * layout_.inner);
  prefetch_ahead(cursor_.address(), patch.rows * cursor_.element_bytes() + 1, 0);
}

RowInput::RowInput(const RowLayout& layout, const RowJob& job, size_t index, char* buffer,
                   char* spare)
    : RowOperand(layout, job, index, *job.sources[index].tensor, buffer, spare),
      reader_(job.sources[index], job.type(index), job.elements, layout.axes, Traffic::kCached) {
  const Source& source = job.sources[index];
  const Tensor& x = *source.tensor;
  is_fixed_ = is_same_for_all_rows(x, job.elements, job.kept);
  is_direct_ = source.is_as_stored() && x.dtype().repr() == job.type(index).repr();
  is_single_ = x.size() == 1;
  if (layout.way != RowLayout::kColumns && layout.tiles == 1) reader_.expect_order();
  // Another thread may be writing what follows a row.
  if (is_direct_ && !is_in_place({&source, 1}, job.sinks)) {
    readable_end_ =
        reinterpret_cast<const char*>(extent(x).end);  // NOLINT(performance-no-int-to-ptr)
  }
}

void RowInput::load(const Patch& patch, RowTile& tile) {
  tile.operands[index_] = buffer_;
  if (is_single_ || is_run(patch, 0)) {
    tile.paces[index_] = 0;
    if (!is_single_ || staged_.row < 0) stage_stretches(patch, patch.columns);
    return;
  }
  if (const int64_t stretch = stretch_of(patch); stretch >= kShortestStretch) {
    tile.paces[index_] = RowTile::pace(stretch);
    return stage_stretches(patch, stretch);
  }
  tile.paces[index_] = RowTile::pace(kGranule);
  if (is_direct_ && is_run(patch, 1)) {
    const char* end = cursor_.address() + padded(patch.columns) * width_;
    if (patch.columns % kGranule == 0 || end <= readable_end_) {
      tile.operands[index_] = cursor_.address();
      return;
    }
  }
  if (is_fixed_ && staged_.rows >= patch.rows && staged_.column == patch.column) return;
  stage(staged_ = patch);
}

std::optional<int64_t> RowInput::step(const Patch& patch, int64_t rows, const RowTile& tile) {
  if (is_fixed_) return 0;
  return tile.operands[index_] == buffer_ ? std::nullopt : step_in_place(patch, rows);
}

void RowInput::stage_stretches(const Patch& patch, int64_t stretch) {
  staged_ = {patch.row, 0, 0, 0};
  const GatherLoop gather = routines().gather[std::countr_zero<uint64_t>(width_)];
  for (int64_t k = 0; k * stretch < patch.columns; ++k) {
    const void* value = reader_.read(position(patch, patch.column + k * stretch), 1, spare_);
    gather(buffer_ + k * kGranule * width_, value, {kGranule, 0, 1, 0});
  }
}

void RowInput::stage(const Patch& patch) {
  const int64_t first = position(patch, patch.column);
  if (layout_.way == RowLayout::kAlong)
    return read_into(buffer_, reader_, first, patch.columns, width_);
  if (layout_.way == RowLayout::kColumns) {
    for (int64_t k = 0; k < patch.columns; ++k) {
      const int64_t at = first + k * layout_.inner;
      prefetch_later(patch, at);
      read_into(buffer_ + k * kGranule * width_, reader_, at, patch.rows, width_);
    }
    return;
  }
  const int64_t count = patch.rows * patch.columns;
  const void* rows = is_direct_ ? reader_.read_in_place(first, count) : nullptr;
  if (rows == nullptr) read_into(spare_, reader_, first, count, width_);
  // Leftover bytes could be denormals, on which arithmetic is slow.
  if (patch.rows < kGranule) std::memset(buffer_, 0, layout_.room() * width_);
  transposer(width_)(buffer_, kGranule, rows != nullptr ? rows : spare_,
                     {patch.rows, patch.columns, patch.columns, 1});
}

RowOutput::RowOutput(const RowLayout& layout, const RowJob& job, size_t index, const Tensor& tensor,
                     bool sums, char* buffer, char* spare)
    : RowOperand(layout, job, index, tensor, buffer, spare),
      writer_(tensor, job.type(index), job.elements, layout.axes, layout.traffic),
      folds_(sums ? &folds_for(Combiner::kSum, job.type(index)) : nullptr),
      may_be_direct_(!sums && tensor.dtype() == job.type(index) &&
                     layout.traffic != Traffic::kStream),
      adds_(sums && layout.way == RowLayout::kAlong && (job.steps().may_add >> index & 1) != 0),
      is_shared_(layout.tiles == 1 && is_same_for_all_rows(tensor, job.elements, job.kept)),
      piece_bytes_(sums ? tensor.size() * width_ : 0) {
  is_fixed_ = sums || layout.traffic == Traffic::kStream;  // Neither is worth a prefetch.
}

void RowOutput::open(const Patch& patch, int64_t piece, RowTile& tile) {
  if (held_.rows > 0) return;
  is_direct_ = may_be_direct_ && patch.columns % kGranule == 0 && is_run(patch, 1);
  tile.operands[index_] = is_direct_ ? cursor_.address() : buffer_;
  tile.paces[index_] = RowTile::pace(kGranule);
  offset_ = piece * piece_bytes_;
  if (adds_) start_sums(patch, tile);
}

std::optional<int64_t> RowOutput::step(const Patch& patch, int64_t rows, const RowTile& /*tile*/) {
  if (held_.rows > 0) return 0;
  return is_direct_ ? step_in_place(patch, rows) : std::nullopt;
}

void RowOutput::start_sums(const Patch& patch, RowTile& tile) {
  stretch_ = stretch_of(patch);
  tile.adds &= ~(1U << index_);
  if (stretch_ == 0 && !is_shared_) return;
  held_ = patch;
  tile.adds |= 1U << index_;
  if (stretch_ != 0) tile.paces[index_] = RowTile::pace(stretch_);
  start_sum(buffer_, stretch_ != 0 ? patch.columns / stretch_ * kGranule : padded(patch.columns),
            width_);
}

void RowOutput::flush() {
  if (std::exchange(held_.rows, 0) == 0) return;
  const int64_t first = position(held_, held_.column);
  if (stretch_ == 0) return add(first, held_.columns, buffer_);
  for (int64_t k = 0; k * stretch_ < held_.columns; ++k) {
    add(first + k * stretch_, kGranule, buffer_ + k * kGranule * width_);
  }
}

void RowOutput::close(const Patch& patch) {
  if (held_.rows > 0 && stretch_ != 0) return flush();
  if (is_direct_ || held_.rows > 0) return;
  const int64_t first = position(patch, patch.column);
  if (layout_.way == RowLayout::kAlong) return write(first, patch.columns, buffer_);
  if (layout_.way == RowLayout::kShort) {
    transposer(width_)(spare_, patch.columns, buffer_, {patch.columns, kGranule, patch.rows, 1});
    return write(first, patch.rows * patch.columns, spare_);
  }
  for (int64_t k = 0; k < patch.columns; ++k) {
    const int64_t at = first + k * layout_.inner;
    prefetch_later(patch, at);
    write(at, patch.rows, buffer_ + k * kGranule * width_);
  }
}

void RowOutput::write(int64_t position, int64_t count, const char* values) {
  if (folds_ != nullptr) return add(position, count, values);
  for (int64_t done = 0; done < count; done += kBlock) {
    const int64_t part = std::min(kBlock, count - done);
    writer_.open(position + done, part);
    writer_.close(values + done * width_, part);
  }
}

// The tensor is laid out in the order of the walk, so a run is either dense or all one element.
void RowOutput::add(int64_t position, int64_t count, const char* values) {
  cursor_.seek(position);
  for (int64_t part = 0; count > 0; count -= part, values += part * width_) {
    part = std::min({count, cursor_.run(), kRowTile});
    if (cursor_.stride() == 0) {
      uint64_t total = 0;
      folds_->rows(&total, values, 1, part, false);
      folds_->columns(cursor_.address() + offset_, &total, 1, false);
    } else {
      folds_->columns(cursor_.address() + offset_, values, part, false);
    }
    cursor_.advance(part);
  }
}

}  // namespace opforge::cpu
