// Makes any tensor look contiguous and of a loop's type, a block at a time. Strides, broadcasts,
// other dtypes and tails pass through buffers in the L1 cache; all else is used where it lies.
#pragma once

#include "opforge/kernels/cpu/cursor.h"
#include "opforge/kernels/cpu/panel.h"
#include "opforge/kernels/cpu/prefetch.h"
#include "opforge/kernels/cpu/traffic.h"
#include "opforge/kernels/kernel.h"

namespace opforge::cpu {

inline constexpr int64_t kBlock = 512;  // Elements. Larger blocks are slower from main memory.

constexpr int64_t whole_granules(int64_t count) { return count & ~(kGranule - 1); }
constexpr int64_t padded(int64_t count) { return whole_granules(count + kGranule - 1); }

struct Buffer {
  Buffer() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the bytes.
  alignas(64) char bytes[kBlock * 8];
};

// The loops that take a block from one dtype to another, with a single rounding.
class Conversion {
 public:
  void append(DType from, DType to);
  bool empty() const { return steps_.empty(); }
  void run(void* to, const void* from, int64_t count) const;

 private:
  struct Step {
    ConvertLoop loop;
    const FloatFormat* format;
  };
  SmallVector<Step, 6> steps_;
};

class Reader {
 public:
  Reader(const Source& source, DType type, const Shape& elements, const Ints& axes, Traffic traffic,
         Tile tile = {});

  // Whether it mostly hands out pointers into the tensor.
  bool is_direct() const { return way_ == Way::kDirect; }
  void set_traffic(Traffic traffic) { traffic_ = traffic; }
  // Allows a Panel, which only pays if the positions that are read follow one another.
  void expect_order();

  // The most elements that can be taken at once from `position` on, without a copy if it is direct.
  int64_t reach(int64_t position) {
    if (way_ == Way::kStaged) return kBlock;
    if (way_ == Way::kPanel) return panel_reach(position);
    cursor_.seek(position);
    return way_ == Way::kDirect ? whole_granules(cursor_.run()) : cursor_.run();
  }

  // Up to kBlock elements from `position` on, or as many as it reaches. They stay valid until the
  // next read, and are followed by readable ones up to padded(count).
  const void* read(int64_t position, int64_t count) { return read(position, count, buffer_.bytes); }
  // The same, using the caller's room if it needs any.
  const void* read(int64_t position, int64_t count, char* room);

  // After reach(): the same for fewer than a granule, without touching the elements that follow,
  // which another thread may be writing.
  const void* read_tail(int64_t position, int64_t count) {
    return is_direct() ? stage(position, count, buffer_.bytes) : read(position, count);
  }

  // After reach(): if the next `count` elements are all one, a granule of it, and else null.
  const void* read_repeated(int64_t count) {
    return way_ == Way::kRepeated && cursor_.run() >= count ? repeat(count) : nullptr;
  }
  bool is_repeated() const { return way_ == Way::kRepeated; }
  // Whether its runs need no staging: they lie in a row, or are all one element.
  bool has_plain_runs() const { return way_ == Way::kDirect || way_ == Way::kRepeated; }
  Cursor& cursor() { return cursor_; }
  // The elements where they lie, unpadded, if they lie in a row and need no conversion. Else null.
  const void* read_in_place(int64_t position, int64_t count);

 private:
  enum class Way : uint8_t { kDirect, kRepeated, kPanel, kStaged };

  int64_t panel_reach(int64_t position);
  const void* repeat(int64_t count);
  const void* read_period(int64_t position);
  const void* stage(int64_t position, int64_t count, char* room);

  Cursor cursor_;
  Conversion conversion_;
  Traffic traffic_;
  bool is_position_;
  Way way_ = Way::kStaged;
  int64_t width_;  // Of the type.
  // One short row that is broadcast, such as a bias, is written out once, several times over.
  int64_t period_ = 0;
  bool holds_period_ = false;
  const char* repeated_ = nullptr;  // The element of which `granule_` holds copies, if any.
  std::optional<Panel> panel_;
  alignas(64) char granule_[kGranule * 8];
  Buffer buffer_;
};

class Writer {
 public:
  Writer(const Tensor& tensor, DType type, const Shape& elements, const Ints& axes, Traffic traffic,
         Tile tile = {});

  bool is_direct() const { return has_plain_runs_ && conversion_.empty(); }
  // Whether its runs are long, lie in a row, and are written through the cache.
  bool has_plain_runs() const { return has_plain_runs_; }
  Cursor& cursor() { return cursor_; }
  void set_traffic(Traffic traffic) { traffic_ = traffic; }

  // As a Reader's, up to `most`.
  int64_t reach(int64_t position, int64_t most) {
    if (!is_direct()) return kBlock;
    cursor_.seek(position);
    return whole_granules(std::min(cursor_.run(), most));
  }

  // Room for padded(count) values of the loop's type, for the elements from `position` on.
  void* open(int64_t position, int64_t count);
  // Brings `values`, which need not lie in that room, to the tensor.
  void close(const void* values, int64_t count);
  // Gives the next `count` elements of a plain run the first of a granule of values.
  void fill(const void* values, int64_t count);

 private:
  Cursor cursor_;
  Conversion conversion_;
  Traffic traffic_;
  bool has_plain_runs_;
  bool in_one_run_ = false;
  bool streams_ = false;
  Buffer buffer_;
};

// Readers and writers are large, so they are built in place and never moved: reserve them first.
// Only a few lie on the stack, which may be a thread's small one.
template <class T>
using Stages = SmallVector<T, 4>;

// The bytes that a kernel reads, and that it writes.
int64_t total_bytes(Sources sources);
int64_t total_bytes(Sinks sinks);

}  // namespace opforge::cpu
