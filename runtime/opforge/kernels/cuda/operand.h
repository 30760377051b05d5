// A tensor as a CUDA kernel sees it: any strides, and a form that the kernel was compiled for.
#pragma once

#include "opforge/core/limits.h"
#include "opforge/kernels/cuda/pack.h"
#include "opforge/kernels/divisor.h"

namespace opforge::cuda {

// From an element's index to its offset. Axes are innermost first.
struct Indexer {
  int rank = 1;
  Divisor size[kMaxRank];
  int64_t stride[kMaxRank] = {};

  OPFORGE_INLINE bool dense() const { return rank == 1 && stride[0] == 1; }

  template <class Index>
  OPFORGE_INLINE int64_t offset(Index index) const {
    int64_t at = 0;
    OPFORGE_NO_UNROLL
    for (int axis = 0; axis + 1 < rank; ++axis) at += size[axis].split(index) * stride[axis];
    return at + index * stride[rank - 1];
  }
};

struct Operand {
  void* data = nullptr;  // Null for an absent input, which reads as zeros, and a dropped output.
  // In place of a 16-bit input of a map there is one float32, such as a number that must not be
  // rounded.
  bool is_wide = false;
  FloatFormat format;
  FloatFormat cast_format;  // Of the dtype through which a Rounded input passes.
  Indexer indexer;
};

// The machine type that holds the element exactly. X is its form.
template <class X>
OPFORGE_INLINE auto decoded(Stored<X> element, const FloatFormat& format) {
  if constexpr (requires { element.offset; }) {
    return element.offset;
  } else if constexpr (requires { element.narrow; }) {
    return decode(element.narrow, format);
  } else if constexpr (std::is_class_v<X>) {
    return decode(element);
  } else {
    return convert<X>(element);
  }
}

template <class Y, class From>
OPFORGE_INLINE Stored<Y> encoded(From value, const FloatFormat& format) {
  if constexpr (requires(Y y) { y.narrow; }) {
    return {static_cast<decltype(Y::narrow)>(encode(round_to_odd(value), format))};
  } else {
    return narrow<Y>(value);
  }
}

// An input's element as the functor's type.
template <class To, class X>
OPFORGE_INLINE To value_of(Stored<X> element, const Operand& in) {
  if constexpr (requires { element.unrounded; }) {
    using Through = typename X::Through;
    const auto exact = decoded<typename X::From>(element.unrounded, in.format);
    return convert<To>(decoded<Through>(encoded<Through>(exact, in.cast_format), in.cast_format));
  } else {
    return convert<To>(decoded<X>(element, in.format));
  }
}

template <class X>
OPFORGE_INLINE Stored<X> load(const void* data, int64_t offset) {
  if constexpr (std::is_same_v<X, Position>) {
    return {offset};
  } else {
    return data != nullptr ? static_cast<const Stored<X>*>(data)[offset] : Stored<X>{};
  }
}

// V elements from `first` on, of a tensor that starts `base` elements into `data`. Its innermost
// axis holds at least V, so they span at most two runs.
template <int V, class X>
OPFORGE_INLINE Pack<Stored<X>, V> fetch(const void* data, int64_t base, const Indexer& indexer,
                                        int64_t first) {
  using T = Stored<X>;
  const int64_t step = indexer.stride[0];
  int64_t run = base + first * step;
  int64_t next_run = run;
  int left = V;
  if (indexer.rank > 1) {
    auto rest = static_cast<int32_t>(first);
    left = static_cast<int>(least<int64_t>(indexer.size[0].value - indexer.size[0].split(rest), V));
    run = base + indexer.offset(static_cast<int32_t>(first));
    if (left < V)
      next_run = base + indexer.offset(static_cast<int32_t>(first + left)) - left * step;
  }
  Pack<T, V> pack = {};
  if constexpr (!std::is_same_v<X, Position>) {
    if (data == nullptr) return pack;
    const T* row = static_cast<const T*>(data) + run;
    if (step == 1 && left == V && aligned(row, sizeof(T) * V)) return load_pack<V>(row);
  }
  OPFORGE_UNROLL
  for (int lane = 0; lane < V; ++lane) {
    pack.set(lane, load<X>(data, (lane < left ? run : next_run) + lane * step));
  }
  return pack;
}

// To dense memory.
template <class T, int V>
OPFORGE_INLINE void put(T* to, const Pack<T, V>& pack) {
  if (aligned(to, sizeof(T) * V)) return store_pack<V>(to, pack);
  OPFORGE_UNROLL
  for (int lane = 0; lane < V; ++lane) to[lane] = pack.get(lane);
}

}  // namespace opforge::cuda
