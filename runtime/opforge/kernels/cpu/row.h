// The CPU's side of the interface in kernels/row.h. Compiled once per instruction set.
//
// Every value is a granule of lanes, and every loop is one over lanes, which the compiler
// vectorises. Where the lanes are elements of one row, a value of the whole row is in all of them.
#pragma once

#include "opforge/kernels/cpu/fold_loops.h"
#include "opforge/kernels/cpu/row_tile.h"

// A sanitizer takes many minutes over a program that is one function.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define OPFORGE_ROW_PART __attribute__((noinline))
#else
#define OPFORGE_ROW_PART OPFORGE_INLINE
#endif

namespace opforge::cpu {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

// The current granule of each operand, and its place in the row. They are found outside the loop
// over lanes, which the compiler would leave scalar if one side of a choice had to find them.
struct Lane {
  size_t lane;
  size_t first;
  void* granules[kMaxOperands];
};

template <class Body>
OPFORGE_INLINE void each_lane(Body body) {
  OPFORGE_INDEPENDENT
  for (size_t lane = 0; lane < kGranule; ++lane) body(lane);
}

// With constant indices, an array's elements can live in registers.
template <int Count, class Body>
OPFORGE_INLINE void unrolled(Body body) {
  [&]<int... K>(std::integer_sequence<int, K...>) { (body(K), ...); }
  (std::make_integer_sequence<int, Count>());
}

template <class T, int Operand, bool MayAdd>
struct Elements {
  OPFORGE_INLINE static Stored<T>& at(const Lane& i) {
    return static_cast<Stored<T>*>(i.granules[Operand])[i.lane];
  }
  OPFORGE_INLINE T operator[](const Lane& i) const { return convert<T>(at(i)); }
  OPFORGE_INLINE void set(const Lane& i, T value) {
    if constexpr (MayAdd) value = adds(math::add((*this)[i], value), value);
    at(i) = value;
  }

  // An output has no part in the work around a step's loops.
  OPFORGE_INLINE void start(const RowTile& /*tile*/) {}
  OPFORGE_INLINE void end_block(uint32_t /*lanes*/) {}
  OPFORGE_INLINE void finish(const RowTile& /*tile*/) {}
  OPFORGE_INLINE void resume(const RowTile& /*tile*/) {}

  Choice adds;
};

template <class T>
struct Kept {
  OPFORGE_INLINE T operator[](const Lane& i) const { return convert<T>((data + i.first)[i.lane]); }
  OPFORGE_INLINE void set(const Lane& i, T value) { (data + i.first)[i.lane] = value; }

  Stored<T>* data;
};

template <class T>
struct PerRow {
  OPFORGE_INLINE T operator[](const Lane& i) const { return convert<T>(lanes[i.lane]); }
  OPFORGE_INLINE void fill(Stored<T> value) {
    each_lane([&](size_t lane) { lanes[lane] = value; });
  }

  alignas(64) Stored<T> lanes[kGranule];
};

// It runs in blocks, so that a long float sum does not drift.
template <int Slot, Combiner C, class T>
struct Total : PerRow<T> {
  using PerRow<T>::lanes;

  OPFORGE_INLINE void take(const Lane& i, T value) {
    const T known = block[i];
    if constexpr (kIsFloat<T> && (C == Combiner::kMax || C == Combiner::kMin)) {
      // As `combine`, in the form that has an instruction of its own.
      const T extreme = (C == Combiner::kMax ? known > value : known < value) ? known : value;
      block.lanes[i.lane] = known != known ? known : extreme;
    } else {
      block.lanes[i.lane] = combine(C, known, value);
    }
  }
  // For a maximum of one element.
  OPFORGE_INLINE void take_if(const Lane& i, bool is_it, T value) {
    block.lanes[i.lane] = choose(is_it, value, block[i]);
  }

  OPFORGE_INLINE void start(const RowTile& tile) {
    this->fill(start_of<C, T>(tile.length));
    block.fill(identity<T>(C));
  }
  OPFORGE_INLINE void end_block(uint32_t valid) {
    each_lane([&](size_t lane) {
      const T part = choose(static_cast<uint32_t>(lane) < valid, convert<T>(block.lanes[lane]),
                            identity<T>(C));
      lanes[lane] = combine(C, convert<T>(lanes[lane]), part);
      block.lanes[lane] = identity<T>(C);
    });
  }
  OPFORGE_ROW_PART void finish(const RowTile& tile) {
    if (tile.rows == 0) this->fill(fold<C>(lanes, kGranule, false));
    if (tile.totals != nullptr) __builtin_memcpy(tile.totals[Slot], lanes, sizeof lanes);
  }
  OPFORGE_INLINE void resume(const RowTile& tile) {
    __builtin_memcpy(lanes, tile.totals[Slot], sizeof lanes);
  }

  PerRow<T> block;
};

template <class Program>
class Row {
 public:
  OPFORGE_INLINE explicit Row(RowTile& tile) : tile_(tile) {
    unrolled<kOperands>([&](int k) {
      operands_[k] = static_cast<char*>(tile.operands[k]);
      paces_[k] = tile.paces[k];
    });
    unrolled<kStreams>([&](int k) { ahead_[k] = tile.ahead[k]; });
  }

  template <int N>
  OPFORGE_INLINE auto input(Nth<N> /*which*/, Steps /*users*/) const {
    return operand<NthType<N, Inputs>, N>();
  }

  template <int N>
  OPFORGE_INLINE auto output(Nth<N> /*which*/) const {
    return operand<NthType<N, Outputs>, Inputs::kCount + N>();
  }

  template <int N>
  OPFORGE_INLINE auto row_input(Nth<N> /*which*/) const {
    return once([values = operand<NthType<N, Inputs>, N>()](const Lane& i) { return values[i]; });
  }

  template <int N, class Body>
  OPFORGE_ROW_PART void row_output(Nth<N> which, Body body) const {
    if (!is_active(Program::kSteps - 1)) return;
    auto out = output(which);
    if (tile_.rows == 0) return out.set(first_lane(0), body(first_lane(0)));
    each_lane_of(0, [&](const Lane& i) { out.set(i, body(i)); });
  }

  template <int N, Combiner C>
  OPFORGE_INLINE auto total(Nth<N> /*which*/, By<C> /*combiner*/) const {
    Total<N, C, NthType<N, typename Program::Totals>> fresh;
    fresh.fill({});  // A step that no result needs is skipped.
    return fresh;
  }

  template <class Body>
  OPFORGE_ROW_PART auto once(Body body) const {
    PerRow<decltype(body(Lane{}))> values;
    if (tile_.rows == 0) {
      values.fill(body(first_lane(0)));
    } else {
      each_lane_of(0, [&](const Lane& i) { values.lanes[i.lane] = body(i); });
    }
    return values;
  }

  template <class... Part, class Body>
  OPFORGE_ROW_PART void step(int step, Body body, Part&... parts) {
    if (!is_active(step)) return (parts.resume(tile_), ...);
    (parts.start(tile_), ...);
    const size_t count = tile_.count;
    const size_t whole = count / kGranule * kGranule;
    for (size_t first = 0, end = 0; first < count; first = end) {
      end = first == whole                   ? count
            : first + kBlockElements < whole ? first + kBlockElements
                                             : whole;
      for (size_t at = first; at < end; at += kGranule) {
        if (Program::kKeeps == 0) prefetch();
        each_lane_of(at, body);
      }
      (parts.end_block(first == whole ? count - whole : kGranule), ...);
    }
    (parts.finish(tile_), ...);
  }

  template <int N, class Body>
  OPFORGE_INLINE auto keep(Nth<N> /*which*/, Steps users, Body body) {
    return fill_kept<N, decltype(body(Lane{}))>(users, [&](auto& kept, size_t at) {
      each_lane_of(at, [&](const Lane& i) { kept.set(i, body(i)); });
    });
  }

  // For a body that takes a pass, as math/pass.h explains. It draws `Draws` random numbers.
  template <int N, int Draws, class Body>
  OPFORGE_INLINE auto keep(Nth<N> /*which*/, Steps users, Nth<Draws> /*draws*/, Body body) {
    return fill_kept<N, decltype(body(Lane{}, math::Plain()))>(users, [&](auto& kept, size_t at) {
      Draw draws[Draws > 0 ? Draws : 1];
      if constexpr (Draws > 0) {
        each_lane_of(at, [&](const Lane& i) { body(i, Asking{draws, i.lane}); });
        for (Draw& draw : draws) fill_words(draw);
      }
      alignas(64) uint32_t missed[kGranule];
      uint32_t any_missed = 0;
      each_lane_of(at, [&](const Lane& i) {
        Vectorised pass{draws, i.lane};
        kept.set(i, body(i, pass));
        any_missed |= missed[i.lane] = pass.missed;
      });
      for (Lane i = first_lane(at); any_missed != 0 && i.lane < kGranule; ++i.lane) {
        if (missed[i.lane] != 0) kept.set(i, body(i, math::Plain()));
      }
    });
  }

  template <class Index, class IsUsed>
  OPFORGE_INLINE void check_index(Index index, IsUsed is_used) const {
    if (!is_active(Program::kSteps - 1)) return;
    for (Lane i = first_lane(0); i.lane == 0 || i.lane < tile_.rows; ++i.lane) {
      if (tile_.has_fault || !is_used(i) || lies_within(index(i), tile_.length)) continue;
      tile_.has_fault = true;
      tile_.fault = fault_of(index(i), tile_.length);
    }
  }

 private:
  using Inputs = typename Program::Inputs;
  using Outputs = typename Program::Outputs;

  static constexpr int kOperands = Inputs::kCount + Outputs::kCount;
  static constexpr int kWide = kOperands - __builtin_popcount(Program::kPerRow | Program::kMayAdd);
  static constexpr int kStreams = kWide < RowTile::kStreams ? kWide : RowTile::kStreams;
  static constexpr size_t kBlockElements = 64 * kGranule;
  // The loops that share the prefetching: the costly ones, if there are any.
  static constexpr int64_t kLoops = Program::kKeeps > 0 ? Program::kKeeps : Program::kLoops;

  OPFORGE_INLINE bool is_active(int step) const { return (tile_.steps >> step & 1) != 0; }

  template <class T, int K>
  OPFORGE_INLINE auto operand() const {
    return Elements<T, K, (Program::kMayAdd >> K & 1) != 0>{Choice((tile_.adds >> K & 1) != 0)};
  }

  template <class... In, class... Out>
  static constexpr size_t width_of(int operand, Types<In...> /*inputs*/,
                                   Types<Out...> /*outputs*/) {
    constexpr size_t kWidths[] = {sizeof(In)..., sizeof(Out)...};
    return kWidths[operand];
  }

  OPFORGE_ROW_PART Lane first_lane(size_t at) const {
    Lane i;
    i.lane = 0;
    i.first = at;
    unrolled<kOperands>([&](int k) {
      i.granules[k] =
          operands_[k] + (at * paces_[k] >> 32) * kGranule * width_of(k, Inputs(), Outputs());
    });
    return i;
  }

  template <class Body>
  OPFORGE_INLINE void each_lane_of(size_t at, Body body) const {
    Lane i = first_lane(at);
    each_lane([&](size_t lane) {
      i.lane = lane;
      body(i);
    });
  }

  template <int N, class T, class FillGranule>
  OPFORGE_INLINE auto fill_kept(Steps users, FillGranule fill_granule) {
    Kept<T> kept = {reinterpret_cast<Stored<T>*>(tile_.kept + N * tile_.kept_bytes)};
    const size_t count = (users.bits & tile_.steps) != 0 ? tile_.count : 0;
    for (size_t at = 0; at < count; at += kGranule) {
      prefetch();
      fill_granule(kept, at);
    }
    return kept;
  }

  // A burst of prefetches would stall the core, so each granule of each loop asks for its share.
  OPFORGE_ROW_PART void prefetch() {
    constexpr int64_t kShare = kGranule / (kLoops > 4 ? 4 : kLoops > 0 ? kLoops : 1);
    unrolled<kStreams>([&](int k) {
      prefetch_ahead(ahead_[k].address, kShare * sizeof(float), 0);
      ahead_[k].address += ahead_[k].width * kShare;
    });
  }

  RowTile& tile_;
  char* operands_[kOperands];
  uint32_t paces_[kOperands];
  RowTile::Ahead ahead_[RowTile::kStreams];
};

// Flattened, because a body that was not inlined would keep its loop scalar.
template <class Program>
[[gnu::flatten]] void run_row(RowTile& tile, const Constants& constants) {
  Row<Program> row(tile);
  const Program program(constants);
  program(row);
}

template <class Program>
constexpr RowLoop kRowLoop = run_row<Program>;

}  // namespace
}  // namespace opforge::cpu
