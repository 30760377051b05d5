// How the CPU's nests read and write their operands. Compiled once per instruction set.
#pragma once

#include "opforge/kernels/cpu/nest_runs.h"

namespace opforge::cpu {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

template <class T>
[[gnu::noinline]] T load_any(const NestOperand& own, int64_t offset) {
  return visit_element(own.data, offset, own.repr, own.format,
                       [](auto x) { return convert<T>(x); });
}

template <class T>
[[gnu::noinline]] void store_any(const NestOperand& own, int64_t offset, T value) {
  store_element(own.data, offset, own.repr, own.format, value);
}

[[maybe_unused, gnu::noinline]] inline void widen_run(float* __restrict to,
                                                      const Bfloat16* __restrict from, int count) {
  for (int lane = 0; lane < count; ++lane) to[lane] = decode(Bfloat16{from[lane].code});
}

[[maybe_unused, gnu::noinline]] inline void narrow_run(Bfloat16* __restrict to,
                                                       const float* __restrict from, int count) {
  for (int lane = 0; lane < count; ++lane) to[lane].code = encode_bfloat16(from[lane]).code;
}

// An operand, as values of the type T.
template <class T>
class Array {
 public:
  OPFORGE_INLINE Array(const NestTasks& tasks, int index)
      : own_(tasks.operands[index]),
        stager_(*tasks.stagers[index]),
        data_(static_cast<Stored<T>*>(own_.data)),
        is_plain_(own_.repr == repr_of<T>()),
        is_bfloat16_(std::is_same_v<T, float> && own_.repr == Repr::kBfloat16) {
    __builtin_memcpy(strides_, own_.strides, sizeof strides_);
  }

  OPFORGE_INLINE int64_t stride(int axis) const { return strides_[axis]; }
  OPFORGE_INLINE const int64_t* batch_strides() const { return own_.batch_strides; }

  OPFORGE_INLINE T load(bool is_inside, int64_t offset) const {
    if (!is_inside) return {};
    if (is_plain_) return convert<T>(data_[offset]);
    return is_bfloat16_ ? convert<T>(decode(halves()[offset])) : load_any<T>(own_, offset);
  }
  OPFORGE_INLINE void store(int64_t offset, T value) const {
    if (!is_plain_) return store_any(own_, offset, value);
    data_[offset] = value;
  }
  OPFORGE_INLINE void add(int64_t offset, T value) const {
    store(offset, math::add(load(true, offset), value));
  }

  // A run's values, where they lie or else in `room`.
  OPFORGE_INLINE const Stored<T>* lanes(Block<T>& room, bool is_inside, int64_t offset,
                                        int64_t step, int run) const {
    if (!is_inside) return reinterpret_cast<const Stored<T>*>(kZeros);
    if (is_plain_ && step == 1) [[likely]] {
      return data_ + offset;
    }
    if (is_bfloat16_ && step == 1) {
      widen_run(reinterpret_cast<float*>(room.lanes), halves() + offset, run);
    } else {
      load_lanes(stager_, room.lanes, offset, step, run);
    }
    return room.lanes;
  }

  // The same, for the subscript `(first + lane) // Times`. `offset` is that of the first lane.
  template <int Times>
  OPFORGE_INLINE const Stored<T>* repeated(Nth<Times> /*times*/, Block<T>& room, bool is_inside,
                                           int64_t offset, int64_t step, int64_t first,
                                           int run) const {
    const auto skipped = static_cast<int>(math::remainder<int64_t>(first, Times));
    const int count = (skipped + run + Times - 1) / Times;
    Block<T> distinct;
    const Stored<T>* values = lanes(distinct, is_inside, offset, step, count);
    OPFORGE_INDEPENDENT
    for (int k = 0; k < count; ++k) {
#pragma GCC unroll 16
      for (int copy = 0; copy < Times; ++copy) room[k * Times + copy] = values[k];
    }
    return room.lanes + skipped;
  }

  // A run that is to be used soon. The offset may be any number.
  OPFORGE_INLINE LaterRun<T> later(int64_t offset, int64_t step) const {
    const uintptr_t bytes = step != 1 ? 0 : is_plain_ ? sizeof(T) : is_bfloat16_ ? 2 : 0;
    return {reinterpret_cast<uintptr_t>(data_) + offset * bytes, bytes};
  }

  OPFORGE_INLINE void gather(Stored<T>* to, Block<int64_t>& offsets, int run) const {
    Block<T> room;
    gather_lanes(stager_, room.lanes, offsets.lanes, run);
    __builtin_memcpy(to, room.lanes, run * sizeof *to);
  }

  // Where a run's values are to be put, before `close`.
  OPFORGE_INLINE Stored<T>* open(Block<T>& room, int64_t offset, int64_t step) const {
    return is_plain_ && step == 1 ? data_ + offset : room.lanes;
  }
  OPFORGE_INLINE void close(Block<T>& room, int64_t offset, int64_t step, int run) const {
    if (is_plain_ && step == 1) [[likely]] {
      return;
    }
    if (is_bfloat16_ && step == 1) {
      return narrow_run(halves() + offset, reinterpret_cast<float*>(room.lanes), run);
    }
    store_lanes(stager_, room.lanes, offset, step, run);
  }

  OPFORGE_INLINE void add(Block<T>& values, int64_t offset, int64_t step, int run) const {
    if (is_plain_ && step == 1) {
      Stored<T>* to = data_ + offset;
      OPFORGE_INDEPENDENT
      for (int lane = 0; lane < run; ++lane) {
        to[lane] = math::add(convert<T>(to[lane]), convert<T>(values[lane]));
      }
      return;
    }
    for (int lane = 0; lane < run; ++lane) add(offset + lane * step, convert<T>(values[lane]));
  }

  // In the order of the lanes.
  OPFORGE_INLINE void scatter(Block<T>& values, Block<int64_t>& offsets, int run, bool adds) const {
    for (int lane = 0; lane < run; ++lane) {
      if (offsets[lane] == kNowhere) continue;
      const T value = convert<T>(values[lane]);
      adds ? add(offsets[lane], value) : store(offsets[lane], value);
    }
  }

 private:
  OPFORGE_INLINE Bfloat16* halves() const { return reinterpret_cast<Bfloat16*>(data_); }

  const NestOperand& own_;
  const Stager& stager_;
  Stored<T>* data_;
  bool is_plain_;
  bool is_bfloat16_;
  int64_t strides_[kMaxRank];
};

}  // namespace
}  // namespace opforge::cpu
