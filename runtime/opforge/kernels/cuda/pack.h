// Several elements that travel as one access of up to 16 bytes.
#pragma once

#include "opforge/kernels/cuda/forms.h"

namespace opforge::cuda {

template <int Bytes>
struct alignas(Bytes) Words {
  uint32_t parts[Bytes / 4];
};

template <int Bytes>
using Word =
    std::conditional_t<Bytes == 1, uint8_t,
                       std::conditional_t<Bytes == 2, uint16_t,
                                          std::conditional_t<Bytes == 4, uint32_t, Words<Bytes>>>>;

// Index a pack only with unrolled loop counters, or it leaves the registers.
template <class T, int V>
struct Pack {
  Word<sizeof(T) * V> raw;

  OPFORGE_INLINE T get(int lane) const { return reinterpret_cast<const T*>(&raw)[lane]; }
  OPFORGE_INLINE void set(int lane, T value) { reinterpret_cast<T*>(&raw)[lane] = value; }
};

// Positions take no memory, so a pack may hold more than 16 bytes of them.
template <int V>
struct Pack<Position, V> {
  Position lanes[V];

  OPFORGE_INLINE Position get(int lane) const { return lanes[lane]; }
  OPFORGE_INLINE void set(int lane, Position value) { lanes[lane] = value; }
};

OPFORGE_INLINE bool aligned(const void* address, int64_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

// How many of `count` elements lie before the first boundary of a pack.
OPFORGE_INLINE int head_of(const void* data, size_t width, size_t lanes, int64_t count) {
  const auto head = static_cast<int>((0 - reinterpret_cast<uintptr_t>(data) / width) % lanes);
  return head < count ? head : static_cast<int>(count);
}

template <int V, class T>
OPFORGE_INLINE Pack<T, V> load_pack(const T* data) {
  return {*reinterpret_cast<const Word<sizeof(T) * V>*>(data)};
}

// To global memory. nvcc would split a plain store of a freshly computed pack into four.
template <int V, class T>
OPFORGE_INLINE void store_pack(T* data, const Pack<T, V>& pack) {
#ifdef __CUDA_ARCH__
  if constexpr (sizeof pack == kPackBytes) {
    const uint32_t* parts = pack.raw.parts;
    __stwb(reinterpret_cast<uint4*>(data), make_uint4(parts[0], parts[1], parts[2], parts[3]));
  } else
#endif
  {
    *reinterpret_cast<Word<sizeof(T) * V>*>(data) = pack.raw;
  }
}

template <class T>
OPFORGE_INLINE T least(T a, T b) {
  return a < b ? a : b;
}

}  // namespace opforge::cuda
