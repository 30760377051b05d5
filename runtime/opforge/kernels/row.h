// What generated row programs and the two backends agree on. A program is one function over a row:
//
//   template <class Row>
//   void operator()(Row& row) const {
//     const auto x = row.input(Nth<0>(), Steps(0, 1));
//     auto y = row.output(Nth<0>());
//     auto squares = row.total(Nth<0>(), Sum());
//     row.step(0, [&](auto i) { squares.take(i, x[i] * x[i]); }, squares);
//     const auto scale = row.once([&](auto i) { return rsqrt(squares[i]); });
//     row.step(1, [&](auto i) { y.set(i, x[i] * scale[i]); }, y);
//   }
//
// A step is a loop over the elements, and names the totals and outputs that it fills. `i` is the
// backend's own index. It also indexes a value of the whole row, as the CPU may run many rows at
// once. The rest of the interface is:
//
//   row.keep(Nth<k>(), steps, body)   a costly value of each element, which those steps share
//   row.row_input(Nth<k>())           an input that has one value for each row
//   row.row_output(Nth<k>(), body)    such an output
//   row.check_index(index, is_used)   reports an index outside the row; both are bodies
//
// The program sees one tile of the row. If that is the whole row, it runs once, and what it loads
// and keeps stays in registers or the cache. Otherwise it runs for each step and tile, with only
// that step active, and the totals of earlier steps come from the driver.
#pragma once

#include "opforge/kernels/combiner.h"
#include "opforge/kernels/functor.h"

// A program's function calls those of a Row, which on CUDA exist only on the device.
#ifdef __CUDACC__
#define OPFORGE_ROW_PROGRAM __device__ __forceinline__
#else
#define OPFORGE_ROW_PROGRAM OPFORGE_INLINE
#endif

namespace opforge {

template <int N>
struct Nth {};

struct Steps {
  template <class... Step>
  OPFORGE_INLINE explicit Steps(Step... steps) : bits((0U | ... | (1U << steps))) {}

  uint32_t bits;
};

template <Combiner C>
struct By {};
using Sum = By<Combiner::kSum>;
using Prod = By<Combiner::kProd>;
using Max = By<Combiner::kMax>;
using Min = By<Combiner::kMin>;

// The total of a row before its first element. An empty sum is +0.
template <Combiner C, class T>
OPFORGE_INLINE T start_of(int64_t length) {
  return C == Combiner::kSum && length == 0 ? T{} : identity<T>(C);
}

}  // namespace opforge
