// A bitonic network. A key and its index together fit a double's mantissa, so every instruction set
// has the minimum and the maximum that it needs, no two items are equal, and the sort is stable.
#include "opforge/native/cpu/sort_network.h"

#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "opforge/kernels/cpu/transpose.h"

#define OPFORGE_UNROLLED _Pragma("GCC unroll 16")

namespace opforge::native {
namespace {

constexpr int kSide = cpu::kVectorBytes / sizeof(double);
constexpr int kStages = cpu::kVectorBytes == 64 ? 4 : 3;  // That run in registers, in one pass.
constexpr int kHeld = 1 << kStages;
constexpr int kStrip = 32;  // Elements of each row that are transposed together.
constexpr uint64_t kOne =
    0x3ff0'0000'0000'0000;  // Its exponent keeps the items from being denormal.
constexpr double kPadding = 2;

using Items = cpu::Vector<double, kSide>;

// g++ would compare and blend, since it cannot know that no item is NaN.
OPFORGE_INLINE void order(Items& low, Items& high) {
  const Items first = low;
#if defined(__AVX512F__)
  low = _mm512_maskz_min_pd(0xff, first, high);
  high = _mm512_maskz_max_pd(0xff, first, high);
#elif defined(__AVX2__)
  low = _mm256_min_pd(first, high);
  high = _mm256_max_pd(first, high);
#elif defined(__SSE2__)
  low = _mm_min_pd(first, high);
  high = _mm_max_pd(first, high);
#else
  low = first < high ? first : high;
  high = first < high ? high : first;
#endif
}

// Orders each item with the one `Distance` later, then half as far, and so on. A merge starts
// mirrored instead. So every step puts the greater item last, and padding stays at the end.
template <int Distance, bool Mirrored, int Count>
OPFORGE_INLINE void run_stages(Items (&held)[Count]) {
  OPFORGE_UNROLLED
  for (int k = 0; k < Count; ++k) {
    if ((k & Distance) == 0) order(held[k], held[k ^ (Mirrored ? 2 * Distance - 1 : Distance)]);
  }
  if constexpr (Distance > 1) run_stages<Distance / 2, false>(held);
}

template <int Count, int Distance = 1>
OPFORGE_INLINE void sort_held(Items (&held)[Count]) {
  run_stages<Distance, true>(held);
  if constexpr (2 * Distance < Count) sort_held<Count, 2 * Distance>(held);
}

class Column {
 public:
  OPFORGE_INLINE Column(double* room, int length)
      : items_(reinterpret_cast<Items*>(room)), length_((length + kHeld - 1) & -kHeld) {}

  // With gaps, or items that lie a power of two apart would share a set of the cache.
  OPFORGE_INLINE Items& operator[](int at) const { return items_[at + (at >> 5)]; }

  void sort() const {
    (*this)[length_] = Items{} + kPadding;
    for (int first = 0; first < length_; first += kHeld) {
      with_held<kHeld>([&](int k) { return first + k; }, [](auto& held) { sort_held(held); });
    }
    for (int stages = kStages + 1; 1 << (stages - 1) < length_; ++stages) {
      for (int first = 0; first + (1 << (stages - 1)) < length_; first += 1 << stages) {
        merge<kStages>(first, stages);
      }
    }
  }

 private:
  template <int Count, class Place, class Work>
  OPFORGE_INLINE void with_held(Place place, Work work) const {
    Items held[Count];
    Items* homes[Count];
    OPFORGE_UNROLLED
    for (int k = 0; k < Count; ++k) held[k] = *(homes[k] = &(*this)[place(k)]);
    work(held);
    OPFORGE_UNROLLED
    for (int k = 0; k < Count; ++k) *homes[k] = held[k];
  }

  // The first `Stages` stages on `2 ** stages` items. Those past the end are one item of padding.
  template <int Stages, bool Mirrored>
  OPFORGE_INLINE void pass(int first, int stages) const {
    constexpr int kCount = 1 << Stages;
    const int gap = 1 << (stages - Stages);
    const auto run = [&](auto limited) __attribute__((always_inline)) {
      for (int offset = 0; offset < gap && first + offset < length_; ++offset) {
        const auto place = [&](int k) {
          return limited(first + k * gap +
                         (Mirrored && 2 * k >= kCount ? gap - 1 - offset : offset));
        };
        with_held<kCount>(place, [](auto& held) { run_stages<(1 << Stages) / 2, Mirrored>(held); });
      }
    };
    if (first + (1 << stages) <= length_) return run([](int at) { return at; });
    run([end = length_](int at) { return at < end ? at : end; });
  }

  // Of two sorted halves. Its first pass leaves a multiple of kStages stages.
  template <int Stages>
  void merge(int first, int stages) const {
    if constexpr (Stages > 1) {
      if ((stages - Stages) % kStages != 0) return merge<Stages - 1>(first, stages);
    }
    pass<Stages, true>(first, stages);
    finish(first, first + (1 << stages), stages - Stages);
  }

  void finish(int first, int stop, int stages) const {
    for (stop = stop < length_ ? stop : length_; first < stop; first += 1 << stages) {
      if (stages == kStages) {
        Items* const items = &(*this)[first];
        Items held[kHeld];
        OPFORGE_UNROLLED
        for (int k = 0; k < kHeld; ++k) held[k] = items[k];
        run_stages<kHeld / 2, false>(held);
        OPFORGE_UNROLLED
        for (int k = 0; k < kHeld; ++k) items[k] = held[k];
      } else {
        pass<kStages, false>(first, stages);
        finish(first, first + (1 << stages), stages - kStages);
      }
    }
  }

  Items* items_;
  int length_;
};

// Some elements of each row, as they lie in the rows.
union Strip {
  uint64_t words[kSide][kStrip];
  Items items[kSide][kStrip / kSide];
};

template <class Body>
OPFORGE_INLINE void each_element(int count, int64_t stride, Body body) {
  if (count == kStrip && stride == 1) {
    for (int k = 0; k < kStrip; ++k) body(k, k);
  } else {
    for (int k = 0; k < count; ++k) body(k, k * stride);
  }
}

template <class Code>
void read_strip(const NetworkRows<Code>& job, const SortKey<Code> key, int first, int count,
                const Column& column) {
  Strip strip;
  for (int lane = 0; lane < kSide; ++lane) {
    const Code* __restrict codes = job.rows[lane] + first * job.row_stride;
    for (int k = count; k < kStrip; ++k) strip.words[lane][k] = bits(kPadding);
    each_element(
        count, job.row_stride, [&](int k, int64_t at) __attribute__((always_inline)) {
          strip.words[lane][k] = kOne | uint64_t{key(codes[at])} << kNetworkIndexBits | (first + k);
        });
  }
  for (int part = 0; part < kStrip / kSide; ++part) {
    Items square[kSide];
    OPFORGE_UNROLLED
    for (int lane = 0; lane < kSide; ++lane) square[lane] = strip.items[lane][part];
    cpu::transpose_vectors(square);
    OPFORGE_UNROLLED
    for (int k = 0; k < kSide; ++k) column[first + part * kSide + k] = square[k];
  }
}

template <class Code>
void write_strip(const NetworkRows<Code>& job, int first, int count, const Column& column) {
  Strip strip;
  for (int part = 0; part < kStrip / kSide; ++part) {
    Items square[kSide];
    OPFORGE_UNROLLED
    for (int k = 0; k < kSide; ++k) square[k] = column[first + part * kSide + k];
    cpu::transpose_vectors(square);
    OPFORGE_UNROLLED
    for (int lane = 0; lane < kSide; ++lane) strip.items[lane][part] = square[lane];
  }
  for (int lane = 0; lane < kSide; ++lane) {
    int64_t* __restrict places = job.orders[lane] + first * job.order_stride;
    each_element(
        count, job.order_stride, [&](int k, int64_t at) __attribute__((always_inline)) {
          places[at] = static_cast<int64_t>(strip.words[lane][k] % kLongestNetwork);
        });
  }
}

template <class Code>
void sort(const NetworkRows<Code>& job, const SortKey<Code>& key) {
  const Column column(job.room, job.length);
  const auto count = [&](int first) {
    return job.length - first < kStrip ? job.length - first : kStrip;
  };
  for (int first = 0; first < job.length; first += kStrip)
    read_strip(job, key, first, count(first), column);
  column.sort();
  for (int first = 0; first < job.length; first += kStrip)
    write_strip(job, first, count(first), column);
}

}  // namespace

namespace OPFORGE_ISA {

extern const Networks kNetworks[] = {{{sort<uint8_t>}, {sort<uint16_t>}, {sort<uint32_t>}, kSide}};

}  // namespace OPFORGE_ISA
}  // namespace opforge::native
