#include "opforge/kernels/cpu/panel.h"

#include <bit>
#include <cstring>

#include "opforge/device/memory.h"
#include "opforge/kernels/cpu/prefetch.h"

namespace opforge::cpu {
namespace {

constexpr int64_t kFewestElements = 1024;
constexpr int64_t kSmallBytes = 16 << 10;   // Short rows: the L1 cache.
constexpr int64_t kUsualBytes = 512 << 10;  // The L2 cache.
constexpr int64_t kLargestBytes = 4 << 20;  // To use the whole of each line.
constexpr int64_t kLinesPerColumn = 4;      // Main memory is faster for adjacent lines.

int64_t rows_for(int64_t row_bytes, int64_t width) {
  const int64_t line = kCacheLine / width;
  const int64_t lines = std::max(kSmallBytes / row_bytes / line,
                                 std::min(kUsualBytes / row_bytes / line, kLinesPerColumn));
  return lines > 0 ? lines * line : std::min(kLargestBytes / row_bytes, line);
}

}  // namespace

std::optional<Panel> Panel::for_walk(const Cursor& cursor) {
  const Walk& walk = cursor.walk();
  if (std::abs(walk.stride[0]) <= 1) return std::nullopt;
  int64_t row_length = walk.size[0];
  for (int axis = 1; axis < walk.rank; row_length *= walk.size[axis++]) {
    if (walk.stride[axis] != 1) continue;
    const int64_t width = cursor.element_bytes();
    const int64_t rows = std::min(rows_for(row_length * width, width), walk.size[axis]);
    // Below a line's stride, a gather uses each line for several elements as it is.
    const bool wastes_lines = std::abs(walk.stride[0]) * width >= kCacheLine / 2;
    if (rows < 2 || rows * row_length < kFewestElements || !wastes_lines) break;
    return Panel(cursor, axis, row_length, rows);
  }
  return std::nullopt;
}

Panel::Panel(const Cursor& cursor, int axis, int64_t row_length, int64_t rows)
    : cursor_(cursor),
      axis_(axis),
      row_length_(row_length),
      rows_(rows),
      memory_(allocate({rows * row_length * cursor.element_bytes()}, dtype_of<uint8_t>())) {}

void Panel::load(int64_t position) {
  const Walk& walk = cursor_.walk();
  const int64_t width = cursor_.element_bytes();
  const TransposeLoop transpose = routines().transpose[std::countr_zero<uint64_t>(width)];
  begin_ = position - position % row_length_;
  cursor_.seek(begin_);
  const int64_t rows = std::min(rows_, walk.size[axis_] - cursor_.index(axis_));
  end_ = begin_ + rows * row_length_;
  for (int64_t column = 0; column < row_length_; column += walk.size[0]) {
    transpose(static_cast<char*>(memory_.data()) + column * width, row_length_, cursor_.address(),
              {walk.size[0], walk.stride[0], rows, 1});
    cursor_.advance(walk.size[0]);
  }
}

void Panel::gather(char* to, int64_t position, int64_t count) {
  const int64_t width = cursor_.element_bytes();
  for (const int64_t end = position + count; position < end;) {
    const std::span<const char> held = from(position);
    const int64_t bytes = std::min(std::ssize(held), (end - position) * width);
    std::memcpy(to, held.data(), bytes);
    to += bytes;
    position += bytes / width;
  }
}

}  // namespace opforge::cpu
