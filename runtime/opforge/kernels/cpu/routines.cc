// Compiled once per instruction set, with OPFORGE_ISA naming the namespace of its tables.
#include "opforge/kernels/cpu/routines.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "opforge/kernels/cpu/loop.h"

namespace opforge::cpu {
namespace {

// ---- Conversions.

template <class To, class From, class Function>
OPFORGE_INLINE void transform(void* to, const void* from, size_t count, Function function) {
  auto* out = static_cast<Stored<To>*>(to);
  const auto* in = static_cast<const Stored<From>*>(from);
  count &= ~size_t{kGranule - 1};
  OPFORGE_INDEPENDENT
  for (size_t i = 0; i < count; ++i) out[i] = static_cast<To>(function(convert<From>(in[i])));
}

template <class To, class From>
void convert_loop(void* to, const void* from, size_t count, const FloatFormat& /*unused*/) {
  transform<To, From>(to, from, count, [](From x) { return convert<To>(x); });
}

template <class From>
void odd_loop(void* to, const void* from, size_t count, const FloatFormat& /*unused*/) {
  transform<float, From>(to, from, count, [](From x) { return round_to_odd(x); });
}

template <class Code>
void widen_any(void* to, const void* from, size_t count, const FloatFormat& format) {
  transform<float, Code>(to, from, count, [format](Code x) { return decode(x, format); });
}

template <class Code>
void narrow_any(void* to, const void* from, size_t count, const FloatFormat& format) {
  transform<Code, float>(to, from, count, [format](float x) { return encode(x, format); });
}

void widen_bfloat16(void* to, const void* from, size_t count, const FloatFormat& /*unused*/) {
  transform<float, uint16_t>(to, from, count, [](uint16_t x) { return decode(Bfloat16{x}); });
}

void narrow_bfloat16(void* to, const void* from, size_t count, const FloatFormat& /*unused*/) {
  transform<uint16_t, float>(to, from, count, [](float x) { return encode_bfloat16(x).code; });
}

void widen_float16(void* to, const void* from, size_t count, const FloatFormat& /*unused*/) {
  for (size_t i = 0; i < count; i += kGranule) {
    widen_granule(static_cast<float*>(to) + i, static_cast<const Float16*>(from) + i);
  }
}

void narrow_float16(void* to, const void* from, size_t count, const FloatFormat& /*unused*/) {
  for (size_t i = 0; i < count; i += kGranule) {
    narrow_granule(static_cast<Float16*>(to) + i, static_cast<const float*>(from) + i);
  }
}

// ---- Reductions.

template <Combiner C, size_t Lanes, class T>
OPFORGE_INLINE void combine_lanes(T* lanes, const T* values) {
  for (size_t i = 0; i < Lanes; ++i) lanes[i] = combine(C, lanes[i], values[i]);
}

// Takes in whole groups of Lanes values, then goes on with half as many lanes.
template <Combiner C, size_t Lanes, class T>
OPFORGE_INLINE T fold_lanes(T* lanes, const T* values, size_t count) {
  for (; count >= Lanes; count -= Lanes, values += Lanes) combine_lanes<C, Lanes>(lanes, values);
  if constexpr (Lanes == 1) {
    return lanes[0];
  } else {
    combine_lanes<C, Lanes / 2>(lanes, lanes + Lanes / 2);
    return fold_lanes<C, Lanes / 2>(lanes, values, count);
  }
}

// The compiler may not reorder floats, so they get explicit lanes: as many on every instruction
// set, which makes the results the same on all.
template <Combiner C, size_t Lanes = kGranule, class T>
OPFORGE_INLINE T fold(const T* values, size_t count) {
  if constexpr (kIsFloat<T> && Lanes >= 16) {
    if (count < Lanes) return fold<C, Lanes / 4>(values, count);
    T lanes[Lanes];
    __builtin_memcpy(lanes, values, sizeof lanes);
    return fold_lanes<C, Lanes>(lanes, values + Lanes, count - Lanes);
  } else {
    T total = identity<T>(C);
    for (size_t i = 0; i < count; ++i) total = combine(C, total, values[i]);
    return total;
  }
}

template <Combiner C, class T>
void fold_rows(void* results, const void* values, size_t rows, size_t length) {
  const auto* in = static_cast<const Stored<T>*>(values);
  auto* out = static_cast<Stored<T>*>(results);
  for (size_t row = 0; row < rows; ++row) out[row] = convert<T>(fold<C>(in + row * length, length));
}

template <Combiner C, class T>
void fold_columns(void* totals, const void* values, size_t count) {
  const auto* in = static_cast<const Stored<T>*>(values);
  auto* out = static_cast<Stored<T>*>(totals);
  OPFORGE_INDEPENDENT
  for (size_t i = 0; i < count; ++i) out[i] = convert<T>(combine(C, out[i], in[i]));
}

template <Combiner C, class T>
constexpr Folds folds() {
  const bool ever_accumulates = kIsFloat<T> || sizeof(T) == 8;
  if constexpr (ever_accumulates || C == Combiner::kMax || C == Combiner::kMin) {
    return {fold_rows<C, T>, fold_columns<C, T>};
  }
  return {};
}

// ---- Moves.

template <class Word, size_t... K>
OPFORGE_INLINE void interleave_few(Word* out, size_t rows, std::index_sequence<K...> /*inputs*/,
                                   const void* const* in, size_t first_row) {
  const Word* const from[] = {static_cast<const Word*>(in[K]) + first_row...};
  OPFORGE_INDEPENDENT
  for (size_t row = 0; row < rows; ++row) ((out[row * sizeof...(K) + K] = from[K][row]), ...);
}

template <class Word>
void interleave(void* out, const void* const* in, size_t inputs, size_t first_row, size_t rows) {
  auto* to = static_cast<Word*>(out);
  if (inputs == 2) return interleave_few(to, rows, std::make_index_sequence<2>(), in, first_row);
  if (inputs == 3) return interleave_few(to, rows, std::make_index_sequence<3>(), in, first_row);
  if (inputs == 4) return interleave_few(to, rows, std::make_index_sequence<4>(), in, first_row);
  for (size_t k = 0; k < inputs; ++k) {
    const Word* from = static_cast<const Word*>(in[k]) + first_row;
    for (size_t row = 0; row < rows; ++row) to[row * inputs + k] = from[row];
  }
}

void stream(void* to, const void* from, size_t bytes) {
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
  size_t done = 0;
#ifdef __x86_64__
#ifdef __AVX2__
  if (reinterpret_cast<uintptr_t>(out) % 32 == 0) {
    for (; done + 32 <= bytes; done += 32) {
      _mm256_stream_si256(reinterpret_cast<__m256i*>(out + done),
                          *reinterpret_cast<const __m256i_u*>(in + done));
    }
  }
#endif
  for (; done + 16 <= bytes; done += 16) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(out + done),
                     *reinterpret_cast<const __m128i_u*>(in + done));
  }
#endif
  if (done < bytes) __builtin_memcpy(out + done, in + done, bytes - done);
}

// ---- The table. The types are listed in the order of Repr.

template <class... T>
consteval Routines make_routines() {
  Routines table = {
      .convert = {},
      .round_to_odd = {odd_loop<T>...},
      .widen = {widen_float16, widen_bfloat16, widen_any<uint8_t>, widen_any<uint16_t>},
      .narrow = {narrow_float16, narrow_bfloat16, narrow_any<uint8_t>, narrow_any<uint16_t>},
      .folds = {{folds<Combiner::kSum, T>()...},
                {folds<Combiner::kProd, T>()...},
                {folds<Combiner::kMax, T>()...},
                {folds<Combiner::kMin, T>()...}},
      .interleave = {interleave<uint8_t>, interleave<uint16_t>, interleave<uint32_t>,
                     interleave<uint64_t>},
      .stream = stream,
  };
  const auto fill_row = [](auto to, ConvertLoop* row) {
    ((*row++ = convert_loop<decltype(to), T>), ...);
  };
  int row = 0;
  (fill_row(T{}, table.convert[row++]), ...);
  return table;
}

}  // namespace

namespace OPFORGE_ISA {

extern const Routines kRoutines[] = {make_routines<bool, int8_t, int16_t, int32_t, int64_t, uint8_t,
                                                   uint16_t, uint32_t, uint64_t, float, double>()};

extern const Loop kAccumulateLoops[] = {kLoop<Accumulate<float>>, kLoop<Accumulate<double>>};

}  // namespace OPFORGE_ISA
}  // namespace opforge::cpu
