// Reads a transposed tensor. Element by element, that would use one word of each cache line, so
// whole rows are transposed into a panel that stays in the cache. A row is all the axes of the walk
// that come before the one whose stride is 1.
#pragma once

#include <optional>
#include <span>

#include "opforge/kernels/cpu/cursor.h"

namespace opforge::cpu {

class Panel {
 public:
  // None where it would not pay.
  static std::optional<Panel> for_walk(const Cursor& cursor);

  // The elements from `position` to the panel's end. They stay valid until the next call.
  std::span<const char> from(int64_t position) {
    if (position < begin_ || position >= end_) load(position);
    const int64_t width = cursor_.element_bytes();
    return {static_cast<char*>(memory_.data()) + (position - begin_) * width,
            static_cast<size_t>((end_ - position) * width)};
  }

  void gather(char* to, int64_t position, int64_t count);

 private:
  Panel(const Cursor& cursor, int axis, int64_t row_length, int64_t rows);
  void load(int64_t position);

  Cursor cursor_;
  int axis_;
  int64_t row_length_;
  int64_t rows_;
  Tensor memory_;
  int64_t begin_ = 0;  // The positions that it holds.
  int64_t end_ = 0;
};

}  // namespace opforge::cpu
