// CUDA's side of the interface in kernels/row.h. Some threads of a block share a row, and each
// holds a few of its elements in registers, as they are stored.
#pragma once

#include "opforge/kernels/cuda/entry.cuh"
#include "opforge/kernels/cuda/fault.cuh"
#include "opforge/kernels/math/pass.h"
#include "opforge/kernels/row.h"

namespace opforge::cuda {

// Which of a thread's elements. Loops over them are unrolled, so the arrays stay in registers.
struct Held {
  int index;
  bool is_valid;
};

template <class T>
struct PerRow {
  __device__ __forceinline__ T operator[](Held /*i*/) const { return value; }
  T value;
};

template <class T, int Count>
struct Kept {
  __device__ __forceinline__ T operator[](Held i) const { return values[i.index]; }
  T values[Count];
};

template <int Slot, Combiner C, class T>
struct Total {
  __device__ __forceinline__ T operator[](Held /*i*/) const { return value; }
  __device__ __forceinline__ void take(Held i, T term) {
    value = combine(C, value, i.is_valid ? term : identity<T>(C));
  }
  __device__ __forceinline__ void take_if(Held i, bool is_it, T term) {
    if (i.is_valid && is_it) value = term;
  }
  T& value;
};

// Within Row, nvcc would take a `requires` for false.
template <class Y>
constexpr bool kIsSummed = false;
template <class T>
constexpr bool kIsSummed<Summed<T>> = true;

// What a thread keeps from one run of the program to the next.
template <size_t Slot, class T>
struct TotalSlot {
  T total = {};
};
template <size_t Slot, class Y, int Count>
struct SumsSlot {};
template <size_t Slot, class T, int Count>
struct SumsSlot<Slot, Summed<T>, Count> {
  T sums[Count];
};

// Combines a value of each thread of a team, and gives all of them the result. The whole block must
// call it. Calls take turns with two buffers, so one barrier is enough.
class Exchange {
 public:
  template <Combiner C, class T>
  __device__ __forceinline__ T across(Team team, T value) {
    using Shuffled = std::conditional_t<sizeof(T) < 4, int, T>;
    const int span = team.count << team.shift;
    OPFORGE_NO_UNROLL
    for (int distance = 1 << team.shift; distance < least(span, 32); distance *= 2) {
      value = combine(C, value, static_cast<T>(__shfl_xor_sync(~0U, Shuffled(value), distance)));
    }
    if (span <= 32 || team.count == 1) return value;
    T* shared = reinterpret_cast<T*>(buffer(turn_ ^= 1));
    shared[threadIdx.x] = value;
    __syncthreads();
    const int step = team.shift > 5 ? 1 << team.shift : 32;
    const T* own = shared + (threadIdx.x & ~(span - step));
    value = own[0];
    OPFORGE_NO_UNROLL
    for (int k = step; k < span; k += step) value = combine(C, value, own[k]);
    return value;
  }

 private:
  __device__ __forceinline__ static uint64_t* buffer(int which) {
    __shared__ uint64_t words[2][kRowThreads];
    return words[which];
  }

  int turn_ = 0;
};

template <class F, class InputForms, class OutputForms, class Totals, class TotalSlots,
          class OutputSlots>
class Row;

template <class F, class... X, class... Y, class... T, size_t... K, size_t... O>
class Row<F, Types<X...>, Types<Y...>, Types<T...>, std::index_sequence<K...>,
          std::index_sequence<O...>> {
  static constexpr int kInputs = sizeof...(X);
  static constexpr int kOperands = kInputs + sizeof...(Y);
  static constexpr int kHeld =
      held_elements(kForms<X..., Y...>, kOperands, kInputs, F::kPerRow, F::kKeeps);
  static constexpr int kWanted = pack_lanes(kForms<X..., Y...>, kOperands, F::kPerRow);
  static constexpr int V = kWanted < kHeld ? kWanted : kHeld;
  static constexpr int kPacks = kHeld / V;

  template <int N, class Form = NthType<N, Types<X...>>>
  struct Input {
    __device__ __forceinline__ auto operator[](Held i) const {
      return value_of<NthType<N, typename F::Inputs>, Form>(packs[i.index / V].get(i.index % V),
                                                            of);
    }
    const Operand& of;
    Pack<Stored<Form>, V> packs[kPacks];
  };

  // Working one out takes fewer registers than holding it.
  struct Positions {
    __device__ __forceinline__ int64_t operator[](Held i) const {
      return base + row.offset_of(indexer, i.index);
    }
    const Row& row;
    const Indexer& indexer;
    int64_t base;
  };

  template <int N, class Form = NthType<N, Types<Y...>>>
  struct Output {
    template <class Value>
    __device__ __forceinline__ void set(Held i, Value value) {
      packs[i.index / V].set(i.index % V, encoded<Form>(value, of.format));
    }
    const Operand& of;
    Pack<Stored<Form>, V> packs[kPacks];
  };

  template <class Sum>
  struct Sums {
    __device__ __forceinline__ void set(Held i, Sum value) {
      if (i.is_valid) sums[i.index] += value;
    }
    Sum* sums;
  };

  struct State : TotalSlot<K, T>..., SumsSlot<O, Y, kHeld>... {};

 public:
  using Arguments = KernelArguments<RowPlan, RowOperand, kOperands, F>;

  __device__ __forceinline__ explicit Row(const Arguments& arguments)
      : plan_(arguments.plan), operands_(arguments.operands) {
    (clear_sums<O, Y>(), ...);
  }

  __device__ __forceinline__ void run(const F& program) {
    int32_t family = blockIdx.x;
    const int64_t group = plan_.groups.split(family);
    const int64_t first_tile = int64_t{blockIdx.y} * plan_.tiles_per_piece;
    const int tiles =
        static_cast<int>(least<int64_t>(plan_.tiles - first_tile, plan_.tiles_per_piece));
    const bool fits = plan_.tiles == 1;
    OPFORGE_NO_UNROLL
    for (int turn = 0; turn < plan_.turns; ++turn) {
      const int64_t member =
          (group * plan_.turns + turn) * plan_.slots.count + place_in(plan_.slots);
      is_live_ = member < plan_.family;
      row_ = family * plan_.family + (is_live_ ? member : 0);
      OPFORGE_NO_UNROLL
      for (int step = plan_.first_step; step <= (fits ? 0 : plan_.last_step); ++step) {
        steps_ = fits ? ~0U : 1U << step;
        const int count = step + 1 < F::kSteps || step == F::kStores ? tiles : 1;
        OPFORGE_NO_UNROLL
        for (int tile = 0; tile < count; ++tile) {
          first_ = (first_tile + tile) * plan_.lanes.count * kHeld;
          columns_ = static_cast<int>(least<int64_t>(plan_.length - first_, kRowThreads * kHeld));
          is_first_tile_ = tile == 0;
          is_last_tile_ = tile + 1 == count;
          program(*this);
          if (fits ? turn + 1 == plan_.turns : step == F::kStores) {
            (store_sums<O, Y>(!fits && turn > 0), ...);
          }
        }
      }
    }
  }

  template <int N>
  __device__ __forceinline__ auto input(Nth<N> /*which*/, Steps users) const {
    using Form = NthType<N, Types<X...>>;
    const Operand& in = operands_[N].operand;
    const int64_t base = operands_[N].rows.offset(row_);
    if constexpr (std::is_same_v<Form, Position>) {
      return Positions{*this, in.indexer, base};
    } else {
      Input<N> held = {in, {}};
      if ((users.bits & steps_) == 0) return held;
      OPFORGE_UNROLL
      for (int p = 0; p < kPacks; ++p) {
        if (plan_.has_packs && is_valid(p * V)) {
          held.packs[p] = fetch<V, Form>(in.data, base, in.indexer, first_ + column(p * V));
        }
      }
      if (plan_.has_packs) return held;
      OPFORGE_UNROLL
      for (int k = 0; k < kHeld; ++k) {
        if (is_valid(k))
          held.packs[k / V].set(k % V, load<Form>(in.data, base + offset_of(in.indexer, k)));
      }
      return held;
    }
  }

  template <int N>
  __device__ __forceinline__ auto output(Nth<N> /*which*/) {
    using Form = NthType<N, Types<Y...>>;
    if constexpr (kIsSummed<Form>) {
      return Sums<decltype(Form::sum)>{state_.SumsSlot<N, Form, kHeld>::sums};
    } else {
      return Output<N>{operands_[kInputs + N].operand, {}};
    }
  }

  template <int N>
  __device__ __forceinline__ auto row_input(Nth<N> /*which*/) const {
    using Form = NthType<N, Types<X...>>;
    using Value = NthType<N, typename F::Inputs>;
    const Operand& in = operands_[N].operand;
    return PerRow<Value>{
        value_of<Value, Form>(load<Form>(in.data, operands_[N].rows.offset(row_)), in)};
  }

  template <int N, class Body>
  __device__ __forceinline__ void row_output(Nth<N> /*which*/, Body body) const {
    using Form = NthType<N, Types<Y...>>;
    const RowOperand& out = operands_[kInputs + N];
    if (!speaks_for_row() || out.operand.data == nullptr) return;
    static_cast<Stored<Form>*>(out.operand.data)[out.rows.offset(row_)] =
        encoded<Form>(body(Held{}), out.operand.format);
  }

  template <int N, Combiner C>
  __device__ __forceinline__ auto total(Nth<N> /*which*/, By<C> /*combiner*/) {
    using Value = NthType<N, Types<T...>>;
    return Total<N, C, Value>{static_cast<TotalSlot<N, Value>&>(state_).total};
  }

  template <class Body>
  __device__ __forceinline__ auto once(Body body) const {
    return PerRow<decltype(body(Held{}))>{body(Held{})};
  }

  template <class... Part, class Body>
  __device__ __forceinline__ void step(int step, Body body, Part&... parts) {
    if (is_active(step)) {
      (start(parts), ...);
      each(body);
      (finish(parts), ...);
    } else if (plan_.pieces > 1 && is_first_tile_ && steps_ >> step != 0) {
      (resume(parts), ...);
    }
  }

  template <int N, class Body>
  __device__ __forceinline__ auto keep(Nth<N> /*which*/, Steps users, Body body) const {
    Kept<decltype(body(Held{})), kHeld> kept = {};
    if ((users.bits & steps_) != 0) each([&](Held i) { kept.values[i.index] = body(i); });
    return kept;
  }

  template <int N, int Draws, class Body>
  __device__ __forceinline__ auto keep(Nth<N> which, Steps users, Nth<Draws> /*draws*/,
                                       Body body) const {
    return keep(which, users, [&](Held i) { return body(i, math::Plain()); });
  }

  template <class Index, class IsUsed>
  __device__ __forceinline__ void check_index(Index index, IsUsed is_used) const {
    if (!speaks_for_row() || !is_used(Held{}) || lies_within(index(Held{}), plan_.length)) return;
    report(*plan_.fault, fault_of(index(Held{}), plan_.length, plan_.op));
  }

 private:
  __device__ __forceinline__ static int place_in(Team team) {
    return static_cast<int>(threadIdx.x) >> team.shift & (team.count - 1);
  }

  // Within the tile. Without packs, neighbouring lanes take neighbouring elements.
  __device__ __forceinline__ int column(int k) const {
    const int lane = place_in(plan_.lanes);
    return plan_.has_packs ? (k / V * plan_.lanes.count + lane) * V + k % V
                           : k * plan_.lanes.count + lane;
  }

  __device__ __forceinline__ bool is_valid(int k) const { return is_live_ && column(k) < columns_; }
  __device__ __forceinline__ bool is_active(int step) const { return (steps_ >> step & 1) != 0; }

  __device__ __forceinline__ bool speaks_for_row() const {
    return is_live_ && is_active(F::kSteps - 1) && first_ == 0 && place_in(plan_.lanes) == 0;
  }

  // A row with several axes has fewer than kSmallIndex elements.
  __device__ __forceinline__ int64_t offset_of(const Indexer& indexer, int k) const {
    const int64_t at = first_ + column(k);
    return indexer.rank == 1 ? at * indexer.stride[0] : indexer.offset(static_cast<int32_t>(at));
  }

  template <class Body>
  __device__ __forceinline__ void each(Body body) const {
    OPFORGE_UNROLL
    for (int p = 0; p < kPacks; ++p) {
      if (!is_valid(p * V)) continue;
      OPFORGE_UNROLL
      for (int k = p * V; k < (p + 1) * V; ++k) body(Held{k, is_valid(k)});
    }
  }

  // ---- Around a step's loop.

  template <class Part>
  __device__ __forceinline__ void start(Part& /*output*/) {}
  template <class Part>
  __device__ __forceinline__ void resume(Part& /*output*/) {}
  template <class Sum>
  __device__ __forceinline__ void finish(Sums<Sum>& /*output*/) {}

  template <int N, class Form>
  __device__ __forceinline__ void finish(Output<N, Form>& out) {
    if (out.of.data == nullptr) return;
    auto* data = static_cast<Stored<Form>*>(out.of.data) + operands_[kInputs + N].rows.offset(row_);
    if (plan_.has_packs && out.of.indexer.dense()) {
      OPFORGE_UNROLL
      for (int p = 0; p < kPacks; ++p) {
        if (is_valid(p * V)) put(data + first_ + column(p * V), out.packs[p]);
      }
      return;
    }
    OPFORGE_UNROLL
    for (int k = 0; k < kHeld; ++k) {
      if (is_valid(k)) data[offset_of(out.of.indexer, k)] = out.packs[k / V].get(k % V);
    }
  }

  template <int Slot, Combiner C, class Value>
  __device__ __forceinline__ void start(Total<Slot, C, Value>& total) {
    if (is_first_tile_) total.value = start_of<C, Value>(plan_.length);
  }

  template <int Slot, Combiner C, class Value>
  __device__ __forceinline__ void finish(Total<Slot, C, Value>& total) {
    if (!is_last_tile_) return;
    total.value = exchange_.across<C>(plan_.lanes, total.value);
    if (plan_.pieces > 1 && is_live_ && place_in(plan_.lanes) == 0) {
      *of_piece<Value>(Slot, blockIdx.y) = total.value;
    }
  }

  template <int Slot, Combiner C, class Value>
  __device__ __forceinline__ void resume(Total<Slot, C, Value>& total) {
    Value value = identity<Value>(C);
    OPFORGE_NO_UNROLL
    for (int piece = place_in(plan_.lanes); piece < plan_.pieces; piece += plan_.lanes.count) {
      value = combine(C, value, *of_piece<Value>(Slot, piece));
    }
    total.value = exchange_.across<C>(plan_.lanes, value);
  }

  template <class Value>
  __device__ __forceinline__ Value* of_piece(int slot, int piece) const {
    return reinterpret_cast<Value*>(plan_.totals + (slot * plan_.rows + row_) * plan_.pieces +
                                    piece);
  }

  // ---- Sums over the rows.

  template <size_t N, class Form>
  __device__ __forceinline__ void clear_sums() {
    if constexpr (kIsSummed<Form>) {
      OPFORGE_UNROLL
      for (auto& sum : state_.SumsSlot<N, Form, kHeld>::sums) sum = -0.F;
    }
  }

  // Into the block's own row of partial sums.
  template <size_t N, class Form>
  __device__ __forceinline__ void store_sums(bool adds) {
    if constexpr (kIsSummed<Form>) {
      using Sum = decltype(Form::sum);
      const RowOperand& out = operands_[kInputs + N];
      if (out.operand.data == nullptr) return;
      const Sum* sums = state_.SumsSlot<N, Form, kHeld>::sums;
      const int fold = static_cast<int>(out.fold);
      const bool folds_packs = plan_.has_packs && fold > 1;
      const Team neighbours = {folds_packs ? fold / V : fold, plan_.lanes.shift};
      const bool writes = place_in(plan_.slots) == 0 && place_in(neighbours) == 0;
      Sum* own = static_cast<Sum*>(out.operand.data) + (blockIdx.x * plan_.length + first_) / fold;
      Sum of_pack = -0.F;
      OPFORGE_UNROLL
      for (int k = 0; k < kHeld; ++k) {
        of_pack += sums[k];
        if (folds_packs && k % V != V - 1) continue;
        Sum sum = exchange_.across<Combiner::kSum>(neighbours, of_pack);
        sum = exchange_.across<Combiner::kSum>(plan_.slots, sum);
        of_pack = -0.F;
        Sum* place = own + column(k) / fold;
        if (writes && column(k) < columns_) *place = adds ? *place + sum : sum;
      }
      clear_sums<N, Form>();
    }
  }

  const RowPlan& plan_;
  const RowOperand* operands_;
  State state_;
  Exchange exchange_;
  int64_t row_ = 0;
  int64_t first_ = 0;  // The tile's first column.
  int columns_ = 0;    // That are left from there on.
  uint32_t steps_ = 0;
  bool is_live_ = false;
  bool is_first_tile_ = false;
  bool is_last_tile_ = false;
};

template <class... T>
__device__ std::index_sequence_for<T...> indices_of(Types<T...> /*list*/);

template <class F, class InputForms, class OutputForms>
struct Grid<Path::kRowProgram, F, InputForms, OutputForms> {
  using Own = Row<F, InputForms, OutputForms, typename F::Totals,
                  decltype(indices_of(typename F::Totals())), decltype(indices_of(OutputForms()))>;
  using Arguments = typename Own::Arguments;
  static constexpr int kThreads = kRowThreads;

  __device__ __forceinline__ static void run(const Arguments& arguments) {
    Own(arguments).run(arguments.functor());
  }
};

// The runtime's own program, which adds up the partial sums of one or two outputs in one launch.
template <class T, int Count>
struct AddPartials {
  using Inputs = std::conditional_t<Count == 1, Types<T>, Types<T, T>>;
  using Outputs = Inputs;
  using Totals = Inputs;
  static constexpr int kValues = 0, kFormats = 0, kSteps = 2, kStores = -1, kKeeps = 0;
  static constexpr uint32_t kPerRow = Count == 1 ? 0b10 : 0b1100;

  OPFORGE_INLINE explicit AddPartials(const Constants& /*unused*/) {}

  template <class Row>
  __device__ __forceinline__ void operator()(Row& row) const {
    add(row, Nth<0>());
    if constexpr (Count == 2) add(row, Nth<1>());
  }

  template <class Row, class Which>
  __device__ __forceinline__ static void add(Row& row, Which which) {
    const auto partials = row.input(which, Steps(0));
    auto sum = row.total(which, Sum());
    row.step(
        0, [&](auto i) { sum.take(i, partials[i]); }, sum);
    row.row_output(which, [&](auto i) { return sum[i]; });
  }
};

}  // namespace opforge::cuda
