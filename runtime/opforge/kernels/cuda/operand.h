// A tensor as a CUDA kernel sees it: any strides, and a dtype that is known only at run time.
#pragma once

#include "opforge/core/limits.h"
#include "opforge/kernels/cuda/pack.h"

#ifdef __CUDACC__
#define OPFORGE_OUT_OF_LINE __host__ __device__ __attribute__((noinline))
#else
#define OPFORGE_OUT_OF_LINE
#endif

namespace opforge::cuda {

// Indices below this are divided by a multiplication.
inline constexpr int64_t kSmallIndex = int64_t{1} << 31;

struct Divisor {
  int64_t value = 1;
  uint32_t magic = 1;
  uint32_t shift = 0;

  Divisor() = default;
  explicit Divisor(int64_t divisor) : value(divisor) {
    while (shift < 31 && (int64_t{1} << shift) < divisor) ++shift;
    const int64_t excess = (int64_t{1} << shift) - divisor;
    magic = excess < 0 ? 0 : static_cast<uint32_t>((excess << 32) / divisor + 1);
  }

  // Both replace n by the quotient and return the remainder. This one needs n < kSmallIndex.
  OPFORGE_INLINE int32_t split(int32_t& n) const {
    const auto dividend = static_cast<uint32_t>(n);
    const uint32_t quotient =
        (static_cast<uint32_t>(uint64_t{dividend} * magic >> 32) + dividend) >> shift;
    n = static_cast<int32_t>(quotient);
    return static_cast<int32_t>(dividend - quotient * static_cast<uint32_t>(value));
  }

  OPFORGE_INLINE int64_t split(int64_t& n) const {
    const int64_t dividend = n;
    if (dividend < kSmallIndex) {
      auto small = static_cast<int32_t>(dividend);
      split(small);
      n = small;
    } else {
      n = dividend / value;
    }
    return dividend - n * value;
  }
};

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
  void* data = nullptr;  // Null for an output that is dropped.
  Repr repr = Repr::kBool;
  bool rounds = false;  // Whether an input passes through the dtype of the two fields below.
  Repr cast_repr = Repr::kBool;
  FloatFormat cast_format;
  FloatFormat format;
  Indexer indexer;
  bool is_position = false;  // As in Source.
};

template <int N, class T = Operand>
struct Operands {
  T at[N + int{N == 0}];  // C++ has no empty arrays.
};

// These switch over every dtype, so a kernel holds one copy of them, not one for each use.
template <class T>
OPFORGE_OUT_OF_LINE T load_converted(const void* data, int64_t offset, Repr repr,
                                     const FloatFormat& format) {
  return visit_element(data, offset, repr, format, [](auto value) { return convert<T>(value); });
}

template <class T>
OPFORGE_OUT_OF_LINE void store_converted(void* data, int64_t offset, Repr repr,
                                         const FloatFormat& format, T value) {
  store_element(data, offset, repr, format, value);
}

// The element's bits in the dtype of the cast. Each of the three wide types holds its kind exactly.
static OPFORGE_OUT_OF_LINE inline uint64_t load_cast(const Operand& in, int64_t offset) {
  uint64_t code = 0;
  const auto pass_through = [&](auto wide) {
    const auto value = load_converted<decltype(wide)>(in.data, offset, in.repr, in.format);
    store_converted(&code, 0, in.cast_repr, in.cast_format, value);
  };
  if (in.repr >= Repr::kFloat32) {
    pass_through(double{});
  } else if (in.repr == Repr::kUint64) {
    pass_through(uint64_t{});
  } else {
    pass_through(int64_t{});
  }
  return code;
}

template <class T>
OPFORGE_INLINE T load(const Operand& in, int64_t offset) {
  if constexpr (std::is_same_v<T, int64_t>) {
    if (in.is_position) return offset;
  }
  if (in.rounds) {
    const uint64_t code = load_cast(in, offset);
    return load_converted<T>(&code, 0, in.cast_repr, in.cast_format);
  }
  if (in.repr != repr_of<T>()) return load_converted<T>(in.data, offset, in.repr, in.format);
  return convert<T>(static_cast<const Stored<T>*>(in.data)[offset]);
}

template <class T>
OPFORGE_INLINE void store(const Operand& out, int64_t offset, T value) {
  if (out.repr != repr_of<T>()) {
    return store_converted(out.data, offset, out.repr, out.format, value);
  }
  static_cast<Stored<T>*>(out.data)[offset] = value;
}

}  // namespace opforge::cuda
