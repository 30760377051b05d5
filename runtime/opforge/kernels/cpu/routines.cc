// Compiled once per instruction set, with OPFORGE_ISA naming the namespace of its tables.
#include "opforge/kernels/cpu/routines.h"

#include "opforge/kernels/cpu/copy_loops.h"
#include "opforge/kernels/cpu/fold_loops.h"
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

// The same codes as `encode` gives, in half of its time, or else false. It adds to each magnitude a
// number whose last digit is worth the narrow float's, and whose low bits count the codes of the
// lesser exponents. The processor then rounds, and leaves the code in the sum's low bits.
template <class Code>
bool narrow_finite(void* to, const void* from, size_t count, FloatFormat format) {
  constexpr uint32_t kExponent = 0x7f800000U;
  const uint32_t least_normal = format.rebias + (1U << 23);
  const uint32_t overflow = (format.overflow_code << format.shift) + format.rebias;
  const uint32_t lift = format.shift << 23;
  const bool overflows_to_next = format.overflow_code <= format.max_code + 1;
  if (format.specials == Specials::kFnuz || !overflows_to_next || overflow >= kExponent - lift) {
    return false;
  }
  const uint32_t offset = lift - (least_normal >> format.shift);
  uint32_t largest = 0;
  transform<Code, float>(to, from, count, [&](float x) {
    largest = math::maximum(largest, bits(magnitude(x)));
    const uint32_t size = math::minimum(bits(magnitude(x)), overflow);
    const uint32_t power = math::maximum(size & kExponent, least_normal);
    const auto rounder = bit_cast<float>(power + (power >> format.shift) + offset);
    return bits(bit_cast<float>(size) + rounder) | (-(bits(x) >> 31) & format.sign_bit);
  });
  return largest < kExponent;
}

template <class Code>
void narrow_any(void* to, const void* from, size_t count, const FloatFormat& format) {
  if (narrow_finite<Code>(to, from, count, format)) return;
  transform<Code, float>(to, from, count, [format](float x) { return encode(x, format); });
}

template <class Half>
void widen_half(void* to, const void* from, size_t count, const FloatFormat& /*unused*/) {
  for (size_t i = 0; i < count; i += kGranule) {
    widen_granule(static_cast<float*>(to) + i, static_cast<const Half*>(from) + i);
  }
}

template <class Half>
void narrow_half(void* to, const void* from, size_t count, const FloatFormat& /*unused*/) {
  for (size_t i = 0; i < count; i += kGranule) {
    narrow_granule(static_cast<Half*>(to) + i, static_cast<const float*>(from) + i);
  }
}

// ---- Indices.

// By sign bits, as not every instruction set compares 64-bit lanes.
bool lie_within(const int64_t* indices, size_t count, int64_t low, int64_t high) {
  uint64_t signs = 0;
  for (size_t i = 0; i < count; ++i) {
    const auto index = static_cast<uint64_t>(indices[i]);
    signs |= (index - low) | (high - 1 - index);
  }
  return signs >> 63 == 0;
}

// ---- The table. The types are listed in the order of Repr.

template <class... T>
consteval Routines make_routines() {
  Routines table = {
      .convert = {},
      .round_to_odd = {odd_loop<T>...},
      .widen = {widen_half<Float16>, widen_half<Bfloat16>, widen_any<uint8_t>, widen_any<uint16_t>},
      .narrow = {narrow_half<Float16>, narrow_half<Bfloat16>, narrow_any<uint8_t>,
                 narrow_any<uint16_t>},
      .folds = {{folds<Combiner::kSum, T>()...},
                {folds<Combiner::kProd, T>()...},
                {folds<Combiner::kMax, T>()...},
                {folds<Combiner::kMin, T>()...}},
      .sum_half_rows = {sum_half_rows<Float16>, sum_half_rows<Bfloat16>},
      .find = {find<T>...},
      .lie_within = lie_within,
      .interleave = {interleave<uint8_t>, interleave<uint16_t>, interleave<uint32_t>,
                     interleave<uint64_t>},
      .gather = {gather<uint8_t>, gather<uint16_t>, gather<uint32_t>, gather<uint64_t>},
      .transpose = {transpose<uint8_t>, transpose<uint16_t>, transpose<uint32_t>,
                    transpose<uint64_t>},
      .list_offsets = list_offsets,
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
