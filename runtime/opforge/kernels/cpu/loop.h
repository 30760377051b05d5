// The CPU's only loop shape: contiguous and without a tail. Compiled once per instruction set.
#pragma once

#include <utility>

#include "opforge/kernels/cpu/float16.h"
#include "opforge/kernels/cpu/passes.h"
#include "opforge/kernels/cpu/prefetch.h"

#ifdef __clang__
#define OPFORGE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define OPFORGE_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace opforge::cpu {
// Each instruction set must keep its own copy of everything here.
namespace {  // NOLINT(google-build-namespaces)

// One granule of an operand that is stored as T.
template <class T>
struct Granule {
  OPFORGE_INLINE Granule(void* operand, size_t first, int32_t prefetch, bool /*is_input*/)
      : data(static_cast<Stored<T>*>(operand) + first) {
    if (prefetch != 0) prefetch_ahead(data, kGranule * sizeof(T), prefetch);
  }

  template <class Value>
  OPFORGE_INLINE Value get(size_t i) const {
    return widen<Value>(data[i]);
  }
  template <class Value>
  OPFORGE_INLINE void set(size_t i, Value value) {
    data[i] = narrow<T>(value);
  }
  OPFORGE_INLINE void flush() {}

  Stored<T>* data;
};

template <class T>
requires kConvertsByGranule<T>
struct Granule<T> {
  OPFORGE_INLINE Granule(void* operand, size_t first, int32_t prefetch, bool is_input)
      : data(static_cast<T*>(operand) + first) {
    if (prefetch != 0) prefetch_ahead(data, kGranule * sizeof(T), prefetch);
    if (is_input) widen_granule(wide, data);
  }

  template <class Value>
  OPFORGE_INLINE Value get(size_t i) const {
    return convert<Value>(wide[i]);
  }
  template <class Value>
  OPFORGE_INLINE void set(size_t i, Value value) {
    wide[i] = round_to_odd(value);
  }
  OPFORGE_INLINE void flush() { narrow_granule(data, wide); }

  T* data;
  alignas(64) float wide[kGranule];
};

// A granule's results, held back because an output may be an input that is needed again.
template <class T>
struct Held {
  Held() {}  // NOLINT(modernize-use-equals-default): that would fill it with zeros.
  alignas(64) T values[kGranule];
};

// A functor with a constant in place of its exponent, so that only math::plain_power remains.
template <class F, int Halves>
struct WithExponent : F {
  using F::F;
  static constexpr bool kExponentIsFixed = true;

  template <class... Args>
  OPFORGE_INLINE void operator()(Args&&... args) const {
    call(std::index_sequence_for<Args...>(), std::forward<Args>(args)...);
  }

  template <size_t... I, class... Args>
  OPFORGE_INLINE void call(std::index_sequence<I...> /*places*/, Args&&... args) const {
    F::operator()(argument<I>(std::forward<Args>(args))...);
  }

  template <size_t I, class Arg>
  OPFORGE_INLINE static decltype(auto) argument(Arg&& given) {
    if constexpr (I == F::kExponent) {
      return std::remove_cvref_t<Arg>{Halves} / 2;
    } else {
      return std::forward<Arg>(given);
    }
  }
};

template <class F, class StoredInputs, class StoredOutputs, class Inputs = typename F::Inputs,
          class Outputs = typename F::Outputs>
struct Sweep;

template <class F, class... X, class... Y, class... In, class... Out>
struct Sweep<F, Types<X...>, Types<Y...>, Types<In...>, Types<Out...>> {
  static void run(void* const* operands, const Constants& constants, size_t count, Pace pace) {
    if constexpr (
        requires { F::kExponent; } && !requires { F::kExponentIsFixed; }) {
      if (const Loop plain = for_exponent<2, 4, 6, 1, -2>(operands[F::kExponent], pace)) {
        return plain(operands, constants, count, pace);
      }
    }
    run(F(constants), operands, count, pace, std::index_sequence_for<In...>(),
        std::index_sequence_for<Out...>());
  }

  // The loop for an exponent that is so many halves everywhere, or null.
  template <int... Halves>
  OPFORGE_INLINE static Loop for_exponent(void* operand, Pace pace) {
    if ((pace.repeated >> F::kExponent & 1) == 0) return nullptr;
    const Granule<NthType<F::kExponent, Types<X...>>> exponents(operand, 0, 0, true);
    const auto at = [&](size_t i) __attribute__((always_inline)) {
      return exponents.template get<NthType<F::kExponent, Types<In...>>>(i);
    };
    int differences = 0;
    for (size_t i = 0; i < kGranule; ++i) differences += at(i) != at(0);
    Loop found = nullptr;
    ((found = 2 * at(0) == Halves ? kFixed<Halves> : found), ...);
    return differences == 0 ? found : nullptr;
  }

  template <int Halves>
  static constexpr Loop kFixed = Sweep<WithExponent<F, Halves>, Types<X...>, Types<Y...>>::run;

  template <size_t... I, size_t... O>
  OPFORGE_INLINE static void run(F functor, void* const* operands, size_t count, Pace pace,
                                 std::index_sequence<I...> /*inputs*/,
                                 std::index_sequence<O...> /*outputs*/) {
    void* const own[] = {operands[I]...,
                         operands[sizeof...(I) + O]...};  // No store can change these.
    if constexpr (requires { &F::prepare; }) {
      functor.prepare(widen<In>(*static_cast<const Stored<X>*>(own[I]))...);
    }
    const auto mask = [&](size_t operand) { return (size_t{pace.repeated} >> operand & 1) - 1; };
    const auto ahead = [&](size_t operand) {
      return pace.prefetched >> operand & 1 ? pace.distance : 0;
    };
    for (size_t first = 0; first < count; first += kGranule) {
      granule(functor, Granule<X>(own[I], first & mask(I), ahead(I), true)...,
              Granule<Y>(own[sizeof...(I) + O], first & mask(sizeof...(I) + O),
                         ahead(sizeof...(I) + O), false)...);
    }
  }

  OPFORGE_INLINE static void granule(const F& functor, const Granule<X>&... in,
                                     Granule<Y>&&... out) {
    if constexpr (requires { F::kDraws; }) {
      in_passes(functor, in..., out..., Held<Stored<Out>>()...);
    } else {
      OPFORGE_INDEPENDENT
      for (size_t i = 0; i < kGranule; ++i) {
        element(functor, i, in.template get<In>(i)..., out..., Out{}...);
      }
    }
    (out.flush(), ...);
  }

  // All inputs are loaded before the functor runs, so no load is conditional.
  OPFORGE_INLINE static void element(const F& functor, size_t i, In... in, Granule<Y>&... out,
                                     Out... results) {
    functor(in..., results...);
    (out.set(i, results), ...);
  }

  // For a functor that takes a pass. Only the elements that the vector loop missed are computed
  // again, so no result depends on its neighbours.
  OPFORGE_INLINE static void in_passes(const F& functor, const Granule<X>&... in,
                                       Granule<Y>&... out, Held<Stored<Out>>&&... held) {
    Draw draws[F::kDraws > 0 ? F::kDraws : 1];
    if constexpr (F::kDraws > 0) {
      OPFORGE_INDEPENDENT
      for (size_t i = 0; i < kGranule; ++i) {
        ask(functor, Asking{draws, i}, in.template get<In>(i)..., Out{}...);
      }
      for (Draw& draw : draws) fill_words(draw);
    }
    alignas(64) uint32_t missed[kGranule];
    uint32_t any_missed = 0;
    OPFORGE_INDEPENDENT
    for (size_t i = 0; i < kGranule; ++i) {
      Vectorised pass{draws, i};
      hold(functor, pass, in.template get<In>(i)..., held.values[i]..., Out{}...);
      any_missed |= missed[i] = pass.missed;
    }
    if (any_missed != 0) redo_missed(functor, missed, in..., held...);
    OPFORGE_INDEPENDENT
    for (size_t i = 0; i < kGranule; ++i) (out.set(i, widen<Out>(held.values[i])), ...);
  }

  [[gnu::noinline]] static void redo_missed(F functor, const uint32_t* missed, Granule<X>... in,
                                            Held<Stored<Out>>&... held) {
    for (size_t i = 0; i < kGranule; ++i) {
      if (missed[i] == 0) continue;
      hold(functor, math::Plain{}, in.template get<In>(i)..., held.values[i]..., Out{}...);
    }
  }

  OPFORGE_INLINE static void ask(const F& functor, Asking pass, In... in, Out... unused) {
    functor(in..., unused..., pass);
  }

  template <class Pass>
  OPFORGE_INLINE static void hold(const F& functor, Pass&& pass, In... in, Stored<Out>&... places,
                                  Out... results) {
    functor(in..., results..., pass);
    ((places = results), ...);
  }
};

// By default the operands are of the functor's own types. A direct loop names narrower ones.
template <class F, class StoredInputs = typename F::Inputs,
          class StoredOutputs = typename F::Outputs>
constexpr Loop kLoop = Sweep<F, StoredInputs, StoredOutputs>::run;

}  // namespace
}  // namespace opforge::cpu
