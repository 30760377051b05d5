// The CPU's only loop shape: contiguous and without a tail. Compiled once per instruction set.
#pragma once

#include <utility>

#include "opforge/kernels/functor.h"

#ifdef __clang__
#define OPFORGE_INDEPENDENT _Pragma("clang loop vectorize(assume_safety)")
#else
#define OPFORGE_INDEPENDENT _Pragma("GCC ivdep")
#endif

namespace opforge::cpu {
// Each instruction set must keep its own copy of everything here.
namespace {  // NOLINT(google-build-namespaces)

// Holds one output's value, and stores it once the functor has read all inputs.
template <class T>
struct Result {
  OPFORGE_INLINE explicit Result(Stored<T>* target) : place(target) {}
  Result(const Result&) = delete;
  Result& operator=(const Result&) = delete;
  OPFORGE_INLINE ~Result() { *place = value; }
  OPFORGE_INLINE T& get() { return value; }

  Stored<T>* place;
  T value{};
};

template <class F, class Inputs = typename F::Inputs, class Outputs = typename F::Outputs>
struct Sweep;

template <class F, class... In, class... Out>
struct Sweep<F, Types<In...>, Types<Out...>> {
  // All operands are loaded before the functor runs, so no load is conditional.
  OPFORGE_INLINE static void elements(const F functor, size_t count, const Stored<In>*... in,
                                      Stored<Out>*... out) {
    count &= ~size_t{kGranule - 1};  // Tells the compiler that there is no remainder.
    OPFORGE_INDEPENDENT
    for (size_t i = 0; i < count; ++i) functor(convert<In>(in[i])..., Result<Out>(out + i).get()...);
  }

  template <size_t... I, size_t... O>
  OPFORGE_INLINE static void unpack(const F& functor, size_t count, void* const* operands,
                                    std::index_sequence<I...> /*inputs*/,
                                    std::index_sequence<O...> /*outputs*/) {
    elements(functor, count, static_cast<const Stored<In>*>(operands[I])...,
             static_cast<Stored<Out>*>(operands[sizeof...(In) + O])...);
  }

  static void run(void* const* operands, const Constants& constants, size_t count) {
    unpack(F(constants), count, operands, std::index_sequence_for<In...>(),
           std::index_sequence_for<Out...>());
  }
};

template <class F>
constexpr Loop kLoop = Sweep<F>::run;

}  // namespace
}  // namespace opforge::cpu
