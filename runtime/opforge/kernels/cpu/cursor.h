// A place in a tensor's walk.
#pragma once

#include <bit>

#include "opforge/kernels/cpu/routines.h"
#include "opforge/kernels/walk.h"

namespace opforge::cpu {

// Memory that stands for a whole tensor: the element at each position lies at that position's
// remainder by `size`.
struct Tile {
  char* data = nullptr;
  int64_t size = 0;
};

class Cursor {
 public:
  Cursor(const Tensor& tensor, const Shape& elements, const Ints& axes, Tile tile = {});

  const Walk& walk() const { return walk_; }
  bool dense() const { return walk_.dense(); }
  int64_t element_bytes() const { return element_bytes_; }
  int64_t stride() const { return walk_.stride[0]; }
  int64_t position() const { return position_; }
  int64_t index(int axis) const { return index_[axis]; }
  // How many elements follow at that stride, this one included.
  int64_t run() const { return walk_.size[0] - index_[0]; }
  char* address() const { return base_ + offset_ * element_bytes_; }

  void seek(int64_t position) {
    if (position != position_) jump(position);
  }
  // By at most run().
  void advance(int64_t count) {
    position_ += count;
    index_[0] += count;
    offset_ += count * stride();
    if (run() == 0) carry();
  }

  // These copy `count` elements and move past them.
  void gather(char* to, int64_t count);
  void scatter(const char* from, int64_t count);
  // Like gather, but of where they lie.
  void list_offsets(int64_t* to, int64_t count);
  // Sets the next `count` elements, which lie in a row, to one value, and moves past them.
  void fill(const void* value, int64_t count) {
    gather_loop()(address(), value, {count, 0, 1, 0});
    advance(count);
  }
  // Writes `count` copies of the element, and stays.
  void repeat(char* to, int64_t count) const { gather_loop()(to, address(), {count, 0, 1, 0}); }

 private:
  GatherLoop gather_loop() const {
    return loops_->gather[std::countr_zero<uint64_t>(element_bytes_)];
  }
  void jump(int64_t position);
  void carry();
  // Moves past as many of `count` elements as lie evenly.
  Runs take_runs(int64_t count);

  Walk walk_;
  char* base_;
  int64_t element_bytes_;
  const Routines* loops_;
  int64_t position_ = 0;
  int64_t offset_ = 0;
  int64_t index_[kMaxRank] = {};
};

}  // namespace opforge::cpu
