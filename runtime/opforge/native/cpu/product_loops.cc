// Compiled once per instruction set, with OPFORGE_ISA naming the namespace of its table.
#include "opforge/native/cpu/product_loops.h"

#include "opforge/native/cpu/lanes.h"

#define OPFORGE_UNROLLED _Pragma("GCC unroll 16")

namespace opforge::native {
namespace {

// With kTileRows rows, these sums fill three quarters of the registers.
constexpr int kTileVectors = cpu::kVectorBytes == 64 ? 4 : 2;
constexpr int kRowsAtOnce =
    16;                      // That a loop reads side by side. More would defeat the prefetcher.
constexpr int kStreams = 4;  // Sums that do not wait for each other.
constexpr int kLineBytes = 64;

template <int N>
struct Number {
  static constexpr int kValue = N;
};

OPFORGE_INLINE int least(int a, int b) { return a < b ? a : b; }

template <class Visit>
OPFORGE_INLINE void visit_step(int64_t step, Visit visit) {
  step == 1 ? visit(Number<1>()) : step == 2 ? visit(Number<2>()) : visit(Number<kAnyStep>());
}

// ---- Packing.

template <class S, int Step>
void pack_runs(const Packing& job) {
  const auto [rows, row_count] = job.offsets;
  const int64_t pitch = job.pitch;
  for (int first = 0; first < row_count; first += kRowsAtOnce) {
    const int stop = least(first + kRowsAtOnce, row_count);
    for (int r = 0; r < job.runs.count; ++r) {
      const Run run = job.runs.first[r];
      const Loader<S, Step> loader(run.count, job.runs.step);
      const S* from = static_cast<const S*>(job.from) + run.offset;
      auto* to = static_cast<SumOf<S>*>(job.to) + run.place;
      if (run.place % kLanes<S> == 0) {  // Lanes that no later run fills must not be denormals.
        for (int k = first; k < stop; ++k) store(to + k * pitch, loader(from + rows[k]));
      } else {
        const Mask mask(run.count);
        for (int k = first; k < stop; ++k) store(to + k * pitch, loader(from + rows[k]), mask);
      }
    }
  }
}

template <class S>
void pack(const Packing& job) {
  visit_step(job.runs.step, [&](auto step) { pack_runs<S, step.kValue>(job); });
}

template <class S>
void pack_across(const Packing& job) {
  constexpr int kSide = kLanes<S>;
  const int64_t pitch = job.pitch;
  for (int first = 0; first < job.offsets.count; first += kSide) {
    const S* from[kSide];  // Beyond the last, that one is repeated.
    for (int k = 0; k < kSide; ++k) {
      from[k] = static_cast<const S*>(job.from) +
                job.offsets.first[least(first + k, job.offsets.count - 1)];
    }
    for (int r = 0; r < job.runs.count; ++r) {
      const Run run = job.runs.first[r];
      const Mask mask(run.count);
      Wide<S> square[kSide];
      OPFORGE_UNROLLED
      for (int k = 0; k < kSide; ++k) square[k] = load(from[k] + run.offset, mask);
      cpu::transpose_vectors(square);
      auto* to = static_cast<SumOf<S>*>(job.to) + run.place * pitch + first;
      OPFORGE_UNROLLED
      for (int k = 0; k < kSide; ++k) {
        if (k < run.count) store(to + k * pitch, square[k]);
      }
    }
  }
}

// ---- Tiles.

template <class T, int Rows, int Vectors>
[[gnu::noinline]] void tile(const Tiles& job, const T* panel, T* sums, bool prefetches) {
  constexpr int kPanel = kTileVectors * kLanes<T>;
  constexpr int kTermsOfALine = kLineBytes / sizeof(T);
  const T* left[Rows];
  OPFORGE_UNROLLED
  for (int i = 0; i < Rows; ++i) {
    left[i] = static_cast<const T*>(job.left) + job.rows.first[least(i, job.rows.count - 1)];
  }
  Wide<T> totals[Rows][Vectors] = {};
  const auto take = [&](int64_t term) __attribute__((always_inline)) {
    Wide<T> right[Vectors];
    OPFORGE_UNROLLED
    for (int j = 0; j < Vectors; ++j) right[j] = load(panel + j * kLanes<T>);
    panel += kPanel;
    OPFORGE_UNROLLED
    for (int i = 0; i < Rows; ++i) {
      const Wide<T> factor = broadcast(left[i][term]);
      OPFORGE_UNROLLED
      for (int j = 0; j < Vectors; ++j) totals[i][j] = multiply_add(factor, right[j], totals[i][j]);
    }
  };
  const int64_t* term = job.terms.first;
  const int64_t* const end = term + job.terms.count;
  for (const int64_t ahead = job.ahead; prefetches && end - term >= kTermsOfALine;) {
    OPFORGE_UNROLLED
    for (int i = 0; i < Rows; ++i) __builtin_prefetch(left[i] + *term + ahead, 0, 2);
#pragma GCC unroll 2
    for (int k = 0; k < kTermsOfALine; ++k) take(*term++);
  }
#pragma GCC unroll 2
  for (; term < end; ++term) take(*term);
  const int64_t pitch = job.pitch;
  const bool adds = job.adds;
  OPFORGE_UNROLLED
  for (int i = 0; i < Rows; ++i) {
    OPFORGE_UNROLLED
    for (int j = 0; j < Vectors; ++j) {
      T* to = sums + i * pitch + j * kLanes<T>;
      store(to, adds ? load(to) + totals[i][j] : totals[i][j]);
    }
  }
}

// The narrowest tile that has so many columns.
template <class T, int Rows, int Vectors = kTileVectors>
OPFORGE_INLINE void tile_of(int columns, const Tiles& job, const T* panel, T* sums, bool is_first) {
  if constexpr (Vectors > 1) {
    if (columns <= (Vectors - 1) * kLanes<T>) {
      return tile_of<T, Rows, Vectors - 1>(columns, job, panel, sums, is_first);
    }
  }
  tile<T, Rows, Vectors>(job, panel, sums, is_first && job.ahead != 0);
}

template <class T>
void tiles(const Tiles& whole) {
  constexpr int kPanel = kTileVectors * kLanes<T>;
  Tiles job = whole;
  for (int term = 0; term < whole.terms.count; term += kTileTerms, job.adds = true) {
    job.terms = {whole.terms.first + term, least(kTileTerms, whole.terms.count - term)};
    for (int first = 0; first < job.columns; first += kPanel) {
      const T* panel =
          static_cast<const T*>(job.panels) + first * whole.terms.count + term * kPanel;
      T* sums = static_cast<T*>(job.sums) + first;
      if (job.rows.count <= 2) {
        tile_of<T, 2>(job.columns - first, job, panel, sums, first == 0);
      } else if (job.rows.count <= 4) {
        tile_of<T, 4>(job.columns - first, job, panel, sums, first == 0);
      } else {
        tile_of<T, kTileRows>(job.columns - first, job, panel, sums, first == 0);
      }
    }
  }
}

// ---- Streams. A row or a stream beyond the last repeats that one, and its sums are not used.

template <class T, int Rows>
struct LeftRows {
  OPFORGE_INLINE explicit LeftRows(const Stream& job) {
    for (int i = 0; i < Rows; ++i) {
      first[i] = static_cast<const T*>(job.left) + job.rows.first[least(i, job.rows.count - 1)];
    }
  }

  const T* first[Rows];
};

// Some terms of a sweep.
struct Pass {
  int first;
  int stop;
  int64_t ahead;  // To the elements of the right operand that the next pass reads, or 0.
};

// The sums of `Vectors` vectors of a run, from its point `at` on. The last vector has `lanes`
// lanes.
template <class S, int Step, int Rows, bool LeftMoves, int Vectors>
OPFORGE_INLINE void sweep_vectors(const Stream& job, const LeftRows<SumOf<S>, Rows>& rows,
                                  Pass pass, Run run, int at, int lanes) {
  using T = SumOf<S>;
  const int64_t step = Step == kAnyStep ? job.runs.step : Step;
  const S* right = static_cast<const S*>(job.right) + run.offset + at * step;
  const Loader<S, Step> last(lanes, step);
  const Mask mask(lanes);
  Wide<T> totals[Rows][Vectors] = {};
  for (int k = pass.first; k < pass.stop; ++k) {
    const S* from = right + job.offsets.first[k];
    if (Step == 1 && pass.ahead != 0) {
      for (int n = 0; n < Vectors * kLanes<S>; n += kLineBytes / sizeof(S))
        __builtin_prefetch(from + pass.ahead + n, 0, 2);
    }
    OPFORGE_UNROLLED
    for (int v = 0; v < Vectors; ++v, from += kLanes<S> * step) {
      const bool is_last = v + 1 == Vectors;
      const Wide<T> values = is_last ? last(from) : Loader<S, Step>::whole(from);
      OPFORGE_UNROLLED
      for (int i = 0; i < Rows; ++i) {
        const T* factor =
            rows.first[i] + run.other + job.other[k] + (LeftMoves ? at + v * kLanes<S> : 0);
        const Wide<T> factors = !LeftMoves ? broadcast(*factor)
                                : is_last  ? load(factor, mask)
                                           : load(factor);
        totals[i][v] = multiply_add(factors, values, totals[i][v]);
      }
    }
  }
  const bool adds = pass.first > 0 || job.adds;
  OPFORGE_UNROLLED
  for (int i = 0; i < Rows; ++i) {
    T* to = static_cast<T*>(job.sums) + i * job.pitch + run.place + at;
    OPFORGE_UNROLLED
    for (int v = 0; v + 1 < Vectors; ++v, to += kLanes<S>)
      store(to, adds ? load(to) + totals[i][v] : totals[i][v]);
    store(to, adds ? load(to, mask) + totals[i][Vectors - 1] : totals[i][Vectors - 1], mask);
  }
}

// As few vectors as hold what is left of the run.
template <class S, int Step, int Rows, bool LeftMoves, int Vectors>
OPFORGE_INLINE void sweep_some(const Stream& job, const LeftRows<SumOf<S>, Rows>& rows, Pass pass,
                               Run run, int at) {
  const int lanes = run.count - at - (Vectors - 1) * kLanes<S>;
  if constexpr (Vectors > 1) {
    if (lanes <= 0)
      return sweep_some<S, Step, Rows, LeftMoves, Vectors - 1>(job, rows, pass, run, at);
  }
  sweep_vectors<S, Step, Rows, LeftMoves, Vectors>(job, rows, pass, run, at,
                                                   least(lanes, kLanes<S>));
}

template <class S, int Step, int Rows, bool LeftMoves>
[[gnu::noinline]] void sweep_all(const Stream job) {
  constexpr int kVectors = Step == kAnyStep ? 1 : Rows > 1 ? kTileVectors : kStreams;
  const LeftRows<SumOf<S>, Rows> rows(job);
  const auto [offsets, count] = job.offsets;
  // A few more are not worth a pass of their own.
  const int passes = count <= 2 * kRowsAtOnce ? 1 : (count + kRowsAtOnce - 1) / kRowsAtOnce;
  const int terms = (count + passes - 1) / passes;
  for (int first = 0; first < count; first += terms) {
    const int stop = least(first + terms, count);
    const Pass pass = {first, stop, stop < count ? offsets[stop] - offsets[first] : 0};
    for (int r = 0; r < job.runs.count; ++r) {
      const Run run = job.runs.first[r];
      for (int at = 0; at < run.count; at += kVectors * kLanes<S>) {
        sweep_some<S, Step, Rows, LeftMoves, kVectors>(job, rows, pass, run, at);
      }
    }
  }
}

template <class S>
void sweep(const Stream& job) {
  if (job.rows.count > 1) return sweep_all<S, 1, kStreamRows, false>(job);
  if (job.runs.other_step == 1) return sweep_all<S, 1, 1, true>(job);
  visit_step(job.runs.step, [&](auto step) { sweep_all<S, step.kValue, 1, false>(job); });
}

// Lane s of the result is the sum of all lanes of totals[s].
template <class T>
OPFORGE_INLINE void fold_lanes(const Wide<T> (&totals)[kStreams], T* sums, int count, bool adds) {
  const auto pairs = [](Wide<T> a, Wide<T> b) __attribute__((always_inline)) {
    constexpr auto kAll = std::make_index_sequence<kLanes<T>>();
    return every_other<0>(a, b, kAll) + every_other<1>(a, b, kAll);
  };
  Wide<T> halves[] = {pairs(totals[0], totals[1]), pairs(totals[2], totals[3])};
  if constexpr (kLanes < T >> 2) halves[0] = pairs(halves[0], halves[1]);
  OPFORGE_UNROLLED
  for (int width = kLanes<T>; width > kStreams; width /= 2) halves[0] = pairs(halves[0], halves[0]);
  for (int s = 0; s < count; s += kLanes<T>) {
    const Mask mask(least(count - s, kLanes<T>));
    const Wide<T> own = halves[s / kLanes<T>];
    store(sums + s, adds ? load(sums + s, mask) + own : own, mask);
  }
}

template <class S, int Step, int Rows>
[[gnu::noinline]] void dots_of(const Stream job) {
  using T = SumOf<S>;
  const LeftRows<T, Rows> rows(job);
  const int64_t step = Step == kAnyStep ? job.runs.step : Step;
  const auto [columns, count] = job.offsets;
  for (int first = 0; first < count; first += kStreams) {
    const S* right[kStreams];
    int64_t left[kStreams];
    OPFORGE_UNROLLED
    for (int s = 0; s < kStreams; ++s) {
      right[s] = static_cast<const S*>(job.right) + columns[least(first + s, count - 1)];
      left[s] = job.other[least(first + s, count - 1)];
    }
    // Short columns end before the processor has noticed them, so the next are asked for here.
    const int64_t ahead = columns[least(first + kStreams, count - 1)] - columns[first];
    Wide<T> totals[Rows][kStreams] = {};
    const auto take = [&](int64_t offset, int64_t other, int lanes) __attribute__((always_inline)) {
      const Loader<S, Step> loader(lanes, step);
      OPFORGE_UNROLLED
      for (int s = 0; s < kStreams; ++s) {
        const bool is_whole = __builtin_constant_p(lanes) != 0;
        const Wide<T> values =
            is_whole && Step == 1 ? load(right[s] + offset) : loader(right[s] + offset);
        if (is_whole) __builtin_prefetch(right[s] + offset + ahead);
        OPFORGE_UNROLLED
        for (int i = 0; i < Rows; ++i) {
          const T* factors = rows.first[i] + left[s] + other;
          totals[i][s] = multiply_add(is_whole ? load(factors) : load(factors, Mask(lanes)), values,
                                      totals[i][s]);
        }
      }
    };
    for (int r = 0; r < job.runs.count; ++r) {
      const Run run = job.runs.first[r];
      int k = 0;
      for (; k + kLanes<T> <= run.count; k += kLanes<T>) {
        take(run.offset + k * step, run.other + k, kLanes<T>);
      }
      if (k < run.count) take(run.offset + k * step, run.other + k, run.count - k);
    }
    OPFORGE_UNROLLED
    for (int i = 0; i < Rows; ++i) {
      T* sums = static_cast<T*>(job.sums) + i * job.pitch + first;
      fold_lanes<T>(totals[i], sums, least(kStreams, count - first), job.adds);
    }
  }
}

template <class S>
void dots(const Stream& job) {
  if (job.rows.count > 1) return dots_of<S, 1, kStreamRows>(job);
  visit_step(job.runs.step, [&](auto step) { dots_of<S, step.kValue, 1>(job); });
}

// ---- Storing.

enum class Extra : uint8_t { kNone, kOne, kEach, kResult };  // What is added to a run's sums.

template <class S, Extra With>
OPFORGE_INLINE void store_vectors(S* to, const SumOf<S>* sums, const SumOf<S>* addend, int count) {
  const auto value = [&](int k, auto... mask) __attribute__((always_inline)) {
    const Wide<S> own = load(sums + k, mask...);
    if constexpr (With == Extra::kOne) return own + broadcast(*addend);
    if constexpr (With == Extra::kEach) return own + load(addend + k, mask...);
    if constexpr (With == Extra::kResult) return own + load(to + k, mask...);
    return own;
  };
  int k = 0;
  for (; k + kLanes<S> <= count; k += kLanes<S>) {
    const Raw<S> raw = narrowed<S>(value(k));
    __builtin_memcpy(to + k, &raw, sizeof raw);
  }
  if (k < count) store(to + k, value(k, Mask(count - k)), Mask(count - k));
}

template <class S, Extra With>
void store_rows(const Storing job) {
  using T = SumOf<S>;
  for (int i = 0; i < job.rows.count; ++i) {
    S* result = static_cast<S*>(job.result) + job.rows.first[i];
    const T* sums = static_cast<const T*>(job.sums) + i * job.pitch;
    for (int r = 0; r < job.runs.count; ++r) {
      const Run& run = job.runs.first[r];
      const T* addend = static_cast<const T*>(job.addend);
      if (With == Extra::kOne || With == Extra::kEach) addend += job.addend_rows[i] + run.other;
      store_vectors<S, With>(result + run.offset, sums + run.place, addend, run.count);
    }
  }
}

template <class S>
void store_apart(const Storing job) {
  using T = SumOf<S>;
  for (int r = 0; r < job.runs.count; ++r) {
    const Run run = job.runs.first[r];
    for (int i = 0; i < job.rows.count; ++i) {
      S* to = static_cast<S*>(job.result) + job.rows.first[i] + run.offset;
      const T* sums = static_cast<const T*>(job.sums) + i * job.pitch + run.place;
      const auto each = [&](auto value) __attribute__((always_inline)) {
        for (int k = 0; k < run.count; ++k, to += job.runs.step) *to = rounded<S>(value(k));
      };
      if (job.addend != nullptr) {
        const T* addend = static_cast<const T*>(job.addend) + job.addend_rows[i] + run.other;
        each([&](int k) { return sums[k] + addend[k * job.runs.other_step]; });
      } else if (job.adds) {
        each([&](int k) { return sums[k] + sum_of(*to); });
      } else {
        each([&](int k) { return sums[k]; });
      }
    }
  }
}

template <class S>
void store_sums(const Storing& job) {
  if (job.runs.step != 1) return store_apart<S>(job);
  if (job.addend == nullptr) {
    return job.adds ? store_rows<S, Extra::kResult>(job) : store_rows<S, Extra::kNone>(job);
  }
  if (job.runs.other_step == 0) return store_rows<S, Extra::kOne>(job);
  job.runs.other_step == 1 ? store_rows<S, Extra::kEach>(job) : store_apart<S>(job);
}

template <class S>
constexpr ProductLoops kLoops = {kLanes<S>,       kTileVectors* kLanes<S>,
                                 pack<S>,         pack_across<S>,
                                 tiles<SumOf<S>>, sweep<S>,
                                 dots<S>,         store_sums<S>};

}  // namespace

namespace OPFORGE_ISA {

// In the order of Repr.
extern const ProductLoops kProductLoops[] = {kLoops<float>, kLoops<double>, kLoops<Float16>,
                                             kLoops<Bfloat16>};

}  // namespace OPFORGE_ISA
}  // namespace opforge::native
