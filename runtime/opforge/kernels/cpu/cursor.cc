#include "opforge/kernels/cpu/cursor.h"

#include <cstring>

namespace opforge::cpu {
namespace {

template <class Word>
void spread_words(char* to, int64_t step, const char* from, int64_t count) {
  auto* out = reinterpret_cast<Word*>(to);
  const auto* in = reinterpret_cast<const Word*>(from);
  for (int64_t i = 0; i < count; ++i) out[i * step] = in[i];
}

void spread(char* to, int64_t step, const char* from, int64_t count, int64_t element_bytes) {
  if (step == 1) {
    std::memcpy(to, from, count * element_bytes);
  } else if (element_bytes == 4) {
    spread_words<uint32_t>(to, step, from, count);
  } else if (element_bytes == 2) {
    spread_words<uint16_t>(to, step, from, count);
  } else if (element_bytes == 1) {
    spread_words<uint8_t>(to, step, from, count);
  } else {
    spread_words<uint64_t>(to, step, from, count);
  }
}

}  // namespace

Cursor::Cursor(const Tensor& tensor, const Shape& elements, const Ints& axes, Tile tile)
    : walk_(tile.data != nullptr ? Walk{2, {tile.size, INT64_MAX}, {1, 0}}
                                 : opforge::walk(tensor, elements, axes)),
      base_(tile.data != nullptr ? tile.data : static_cast<char*>(tensor.data())),
      element_bytes_(tensor.dtype().bytes()),
      loops_(&routines()) {}

void Cursor::jump(int64_t position) {
  position_ = position;
  offset_ = 0;
  for (int axis = 0; axis < walk_.rank; ++axis) {
    const bool last = axis + 1 == walk_.rank;
    index_[axis] = last ? position : position % walk_.size[axis];
    if (!last) position /= walk_.size[axis];
    offset_ += index_[axis] * walk_.stride[axis];
  }
}

void Cursor::carry() {
  for (int axis = 0; axis + 1 < walk_.rank && index_[axis] == walk_.size[axis]; ++axis) {
    offset_ += walk_.stride[axis + 1] - walk_.size[axis] * walk_.stride[axis];
    index_[axis] = 0;
    ++index_[axis + 1];
  }
}

Runs Cursor::take_runs(int64_t count) {
  Runs runs = {std::min(count, run()), stride(), 1, 0};
  if (index_[0] == 0 && walk_.rank > 1 && count >= 2 * runs.length) {
    runs.count = std::min(count / runs.length, walk_.size[1] - index_[1]);
    runs.spacing = walk_.stride[1];
    index_[1] += runs.count - 1;
    position_ += (runs.count - 1) * runs.length;
    offset_ += (runs.count - 1) * runs.spacing;
  }
  advance(runs.length);
  return runs;
}

void Cursor::gather(char* to, int64_t count) {
  while (count > 0) {
    const char* from = address();
    const Runs runs = take_runs(count);
    gather_loop()(to, from, runs);
    to += runs.count * runs.length * element_bytes_;
    count -= runs.count * runs.length;
  }
}

void Cursor::list_offsets(int64_t* to, int64_t count) {
  while (count > 0) {
    const int64_t first = offset_;
    const Runs runs = take_runs(count);
    loops_->list_offsets(to, first, runs);
    to += runs.count * runs.length;
    count -= runs.count * runs.length;
  }
}

void Cursor::scatter(const char* from, int64_t count) {
  while (count > 0) {
    const int64_t part = std::min(count, run());
    spread(address(), stride(), from, part, element_bytes_);
    advance(part);
    from += part * element_bytes_;
    count -= part;
  }
}

}  // namespace opforge::cpu
