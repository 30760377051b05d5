// Compiled once per instruction set, with OPFORGE_ISA naming the namespace of its table.
#include "opforge/native/cpu/flags.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace opforge::native {
namespace {

OPFORGE_INLINE uint64_t packed(const uint8_t* bytes, int64_t count) {
  uint64_t word = 0;
  int64_t i = 0;
#ifdef __AVX512BW__
  if (count == kWordFlags)
    return _mm512_cmpneq_epi8_mask(_mm512_loadu_si512(bytes), _mm512_setzero_si512());
#endif
#ifdef __x86_64__
  for (; i + 16 <= count; i += 16) {
    const __m128i some = *reinterpret_cast<const __m128i_u*>(bytes + i);
    const uint64_t zeros = _mm_movemask_epi8(_mm_cmpeq_epi8(some, _mm_setzero_si128()));
    word |= (zeros ^ 0xFFFF) << i;
  }
#endif
  for (; i < count; ++i) word |= uint64_t{bytes[i] != 0} << i;
  return word;
}

template <class Code>
OPFORGE_INLINE uint64_t keys_below(const Code* codes, int64_t count, const SortKey<Code> key,
                                   Code bar) {
  uint8_t passes[kWordFlags];
  for (int64_t i = 0; i < count; ++i) passes[i] = key(codes[i]) < bar;
  return packed(passes, count);
}

template <class Code>
uint64_t below(const Code* codes, int64_t count, const SortKey<Code>& key, Code bar) {
  return count == kWordFlags ? keys_below(codes, kWordFlags, key, bar)
                             : keys_below(codes, count, key, bar);
}

int64_t pack(uint64_t* words, const uint8_t* bytes, int64_t count) {
  int64_t total = 0;
  for (; count > 0; count -= kWordFlags, bytes += kWordFlags) {
    const uint64_t word = count >= kWordFlags ? packed(bytes, kWordFlags) : packed(bytes, count);
    *words++ = word;
    total += __builtin_popcountll(word);
  }
  return total;
}

OPFORGE_INLINE int64_t* list_word(int64_t* positions, uint64_t word, int64_t first) {
#ifdef __AVX512F__
  constexpr int kFewBits = 6;
  if (__builtin_popcountll(word) > kFewBits) {
    __m512i eight = _mm512_set1_epi64(first) + _mm512_setr_epi64(0, 1, 2, 3, 4, 5, 6, 7);
    for (int byte = 0; byte < 8; ++byte, word >>= 8, eight += _mm512_set1_epi64(8)) {
      const int count = __builtin_popcountll(word & 0xFF);
      _mm512_mask_storeu_epi64(positions, (1 << count) - 1,
                               _mm512_maskz_compress_epi64(word & 0xFF, eight));
      positions += count;
    }
    return positions;
  }
#endif
  for (; word != 0; word &= word - 1) *positions++ = first + __builtin_ctzll(word);
  return positions;
}

void list(int64_t* positions, const uint64_t* words, int64_t word_count, int64_t first) {
  for (int64_t w = 0; w < word_count; ++w)
    positions = list_word(positions, words[w], first + w * kWordFlags);
}

}  // namespace

namespace OPFORGE_ISA {

extern const FlagLoops kFlagLoops[] = {
    {{below<uint8_t>}, {below<uint16_t>}, {below<uint32_t>}, {below<uint64_t>}, pack, list}};

}  // namespace OPFORGE_ISA
}  // namespace opforge::native
