// The loops that only move bits, for routines.cc. Compiled once per instruction set.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "opforge/kernels/cpu/copy_short.h"
#include "opforge/kernels/cpu/loop.h"
#include "opforge/kernels/cpu/routines.h"
#include "opforge/kernels/cpu/transpose.h"

namespace opforge::cpu {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

// ---- Gathers.

// Stores whole vectors of value_of(run, i), which spill into the next run's place, for as long as
// there is one. So a short run costs one store.
template <class Word, class ValueOf>
OPFORGE_INLINE void fill_runs(Word* out, const Runs& runs, ValueOf value_of) {
  constexpr int64_t kLanes = kVectorBytes / sizeof(Word);
  const int64_t length = runs.length;
  int64_t room = runs.count * length;
  for (int64_t run = 0; room > 0; ++run, out += length, room -= length) {
    int64_t at = 0;
    for (; at < length && at + kLanes <= room; at += kLanes) {
#pragma GCC unroll 1  // Else it is unrolled before it can be vectorised.
      OPFORGE_INDEPENDENT
      for (int64_t i = 0; i < kLanes; ++i) out[at + i] = value_of(run, at + i);
    }
    for (int64_t i = 0; i < kLanes && at + i < length; ++i) out[at + i] = value_of(run, at + i);
  }
}

template <class Word>
OPFORGE_INLINE void fill_run(Word* out, int64_t length, Word value) {
#pragma GCC unroll 4
  for (int64_t i = 0; i < length; ++i) out[i] = value;
}

[[gnu::noinline]] inline void copy_runs(char* to, const char* from, int64_t bytes, int64_t count,
                                        int64_t spacing) {
  for (; count > 0; --count, to += bytes, from += spacing) {
    if (bytes <= 2 * kVectorBytes) {
      copy_short<kVectorBytes>(to, from, bytes);
    } else {
      __builtin_memcpy(to, from, bytes);
    }
  }
}

template <class Word, class Stride>
OPFORGE_INLINE void step_runs(Word* out, const Word* in, const Runs& runs, Stride stride) {
  const int64_t length = runs.length;
  for (int64_t run = 0; run < runs.count; ++run, out += length, in += runs.spacing) {
    OPFORGE_INDEPENDENT
    for (int64_t i = 0; i < length; ++i) out[i] = in[i * stride];
  }
}

template <class Word>
void gather(void* to, const void* from, const Runs& runs) {
  constexpr int64_t kWidth = sizeof(Word);
  auto* out = static_cast<Word*>(to);
  const auto* in = static_cast<const Word*>(from);
  const int64_t spacing = runs.spacing;
  switch (runs.stride) {
    case 0:
      if (runs.count == 1) return fill_run(out, runs.length, *in);
      return fill_runs(out, runs, [=](int64_t run, int64_t) { return in[run * spacing]; });
    case 1:
      return copy_runs(static_cast<char*>(to), static_cast<const char*>(from), runs.length * kWidth,
                       runs.count, spacing * kWidth);
    case -1:
      return step_runs(out, in, runs, std::integral_constant<int64_t, -1>());
    case 2:
      return step_runs(out, in, runs, std::integral_constant<int64_t, 2>());
    default:
      return step_runs(out, in, runs, runs.stride);
  }
}

inline void list_offsets(int64_t* to, int64_t first, const Runs& runs) {
  const int64_t stride = runs.stride;
  const int64_t spacing = runs.spacing;
  if (stride == 1) {
    return fill_runs(to, runs, [=](int64_t run, int64_t i) { return first + run * spacing + i; });
  }
  fill_runs(to, runs, [=](int64_t run, int64_t i) { return first + run * spacing + i * stride; });
}

// ---- Transposes.

template <int64_t Side, class Word>
OPFORGE_INLINE void transpose_square(Word* out, int64_t pitch, const Word* in, int64_t stride) {
  using Row = Vector<Word, Side>;
  Row rows[Side];
#pragma GCC unroll 16
  for (int64_t i = 0; i < Side; ++i) __builtin_memcpy(&rows[i], in + i * stride, sizeof(Row));
  transpose_vectors(rows);
#pragma GCC unroll 16
  for (int64_t i = 0; i < Side; ++i) __builtin_memcpy(out + i * pitch, &rows[i], sizeof(Row));
}

// For a matrix too narrow for squares. The inner loop takes the longer side.
template <class Word>
OPFORGE_INLINE void transpose_narrow(Word* out, int64_t pitch, const Word* in, const Runs& runs) {
  if (runs.length >= runs.count) {
    for (int64_t run = 0; run < runs.count; ++run) {
      gather<Word>(out + run * pitch, in + run, {runs.length, runs.stride, 1, 0});
    }
    return;
  }
  const int64_t count = runs.count;
  for (int64_t i = 0; i < runs.length; ++i, in += runs.stride) {
    for (int64_t run = 0; run < count; ++run) out[run * pitch + i] = in[run];
  }
}

template <class Word>
void transpose(void* to, int64_t pitch, const void* from, const Runs& runs) {
  constexpr int64_t kWidth = sizeof(Word);
  constexpr int64_t kSide = kVectorBytes / kWidth < 16 ? kVectorBytes / kWidth : 16;
  auto* out = static_cast<Word*>(to);
  const auto* in = static_cast<const Word*>(from);
  const auto [length, stride, count, spacing] = runs;
  if (length < kSide || count < kSide) return transpose_narrow(out, pitch, in, runs);
  // The last square of each side overlaps the one before.
  const auto start = [](int64_t at, int64_t size) { return at + kSide > size ? size - kSide : at; };
  for (int64_t i = 0; i < length; i += kSide) {
    const int64_t column = start(i, length);
    for (int64_t run = 0; run < count; run += kSide) {
      const int64_t row = start(run, count);
      const Word* square = in + column * stride + row;
      if (run * kWidth % kCacheLine == 0) {
        for (int64_t k = kSide; k < 2 * kSide; ++k) __builtin_prefetch(square + k * stride, 0, 2);
      }
      transpose_square<kSide>(out + row * pitch + column, pitch, square, stride);
    }
  }
}

// ---- Joins and stores.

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

inline void stream(void* to, const void* from, size_t bytes) {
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

}  // namespace
}  // namespace opforge::cpu
