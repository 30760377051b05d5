// What one thread of a map kernel does.
#pragma once

#include <utility>

#include "opforge/kernels/cuda/launcher.h"

namespace opforge::cuda {

template <class F, class Inputs = typename F::Inputs, class Outputs = typename F::Outputs>
struct GeneralMap;

template <class F, class... In, class... Out>
struct GeneralMap<F, Types<In...>, Types<Out...>> {
  static constexpr int kInputs = sizeof...(In);
  static constexpr int kTile = 4 * kMapThreads;

  explicit GeneralMap(const MapPlan& plan, const Constants& constants)
      : functor(constants), count(plan.count) {
    for (int k = 0; k < kInputs + int{sizeof...(Out)}; ++k) operands.at[k] = plan.operands[k];
  }

  int64_t blocks() const { return (count + kTile - 1) / kTile; }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    const int64_t end = least(count, (block + 1) * kTile);
    OPFORGE_NO_UNROLL
    for (int64_t i = block * kTile + thread; i < end; i += kMapThreads) {
      element(i, std::index_sequence_for<In...>(), std::index_sequence_for<Out...>(), Out{}...);
    }
  }

  template <size_t... I, size_t... O>
  OPFORGE_INLINE void element(int64_t i, std::index_sequence<I...> /*inputs*/,
                              std::index_sequence<O...> /*outputs*/, Out... results) const {
    functor(load<In>(operands.at[I], operands.at[I].indexer.offset(i))..., results...);
    (store_unless_dropped(operands.at[kInputs + O], i, results), ...);
  }

  template <class T>
  OPFORGE_INLINE static void store_unless_dropped(const Operand& out, int64_t i, T value) {
    if (out.data != nullptr) store(out, out.indexer.offset(i), value);
  }

  F functor;
  int64_t count;
  Operands<kInputs + sizeof...(Out)> operands;
};

// The widest operand moves 16 bytes at a time, and the others as many elements.
template <class... T>
consteval int lanes_for() {
  size_t widest = 1;
  ((widest = sizeof(T) > widest ? sizeof(T) : widest), ...);
  return static_cast<int>(kPackBytes / widest);
}

// V elements from `first` on. The innermost axis holds at least V, so they span at most two rows.
template <int V, class T>
OPFORGE_INLINE Pack<T, V> fetch(const Operand& in, int64_t first) {
  const T* data = static_cast<const T*>(in.data);
  const Indexer& indexer = in.indexer;
  const int64_t step = indexer.stride[0];
  const T* row = data + first * step;
  const T* next_row = row;
  int left = V;
  if (indexer.rank > 1) {
    auto rest = static_cast<int32_t>(first);
    left = static_cast<int>(least<int64_t>(indexer.size[0].value - indexer.size[0].split(rest), V));
    row = data + indexer.offset(static_cast<int32_t>(first));
    if (left < V) {
      next_row = data + indexer.offset(static_cast<int32_t>(first + left)) - left * step;
    }
  }
  if (step == 1 && left == V && aligned(row, sizeof(T) * V)) return load_pack<V>(row);
  Pack<T, V> pack;
  OPFORGE_UNROLL
  for (int lane = 0; lane < V; ++lane) pack.set(lane, (lane < left ? row : next_row)[lane * step]);
  return pack;
}

// One kernel serves dense, broadcast and misaligned inputs. Outputs are dense. Unless the inputs
// have one axis each, there are fewer than kSmallIndex elements.
template <class F, class StoredInputs, class StoredOutputs, class Inputs = typename F::Inputs,
          class Outputs = typename F::Outputs>
struct PackedMap;

template <class F, class... X, class... Y, class... In, class... Out>
struct PackedMap<F, Types<X...>, Types<Y...>, Types<In...>, Types<Out...>> {
  static constexpr int kInputs = sizeof...(In);
  static constexpr int kLanes = lanes_for<X..., Y...>();
  static constexpr int kTile = kLanes * kMapThreads;
  static constexpr const Repr* kStored = kStorage<X..., Y...>;

  explicit PackedMap(const MapPlan& plan, const Constants& constants)
      : functor(constants), count(plan.count) {
    for (int k = 0; k < kInputs + int{sizeof...(Out)}; ++k) operands.at[k] = plan.operands[k];
    for (int k = 0; k < kInputs; ++k) long_rows &= operands.at[k].indexer.size[0].value >= kLanes;
    const Operand* out = operands.at + kInputs;
    const int heads[] = {head_of<kLanes>(static_cast<const Stored<Y>*>((out++)->data), count)...};
    head = heads[0];
  }

  // Tiles start at the first output's first whole pack. The last block takes what is left after
  // the whole tiles, and the `head` elements before them.
  int64_t blocks() const { return (count - head) / kTile + 1; }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    run(block, thread, std::index_sequence_for<In...>(), std::index_sequence_for<Out...>());
  }

  template <size_t... I, size_t... O>
  OPFORGE_INLINE void run(int64_t block, int thread, std::index_sequence<I...> inputs,
                          std::index_sequence<O...> outputs) const {
    const int64_t begin = head + block * kTile;
    const bool whole = count - begin >= kTile;
    if (whole && long_rows) {
      const int64_t first = begin + int64_t{thread} * kLanes;
      return apply<kLanes>(first, inputs, outputs,
                           fetch<kLanes, Stored<X>>(operands.at[I], first)...,
                           Pack<Stored<Y>, kLanes>{}...);
    }
    OPFORGE_NO_UNROLL
    for (int64_t k = begin + thread; k < (whole ? begin + kTile : count + head); k += kMapThreads) {
      const int64_t i = k < count ? k : k - count;
      apply<1>(i, inputs, outputs, fetch<1, Stored<X>>(operands.at[I], i)...,
               Pack<Stored<Y>, 1>{}...);
    }
  }

  // In place of a 16-bit input there may be one float32, such as a number that must not be rounded.
  template <class To, class From>
  OPFORGE_INLINE static To argument(const Operand& in, From element) {
    if constexpr (std::is_class_v<From>) {
      if (in.repr == Repr::kFloat32) return convert<To>(*static_cast<const float*>(in.data));
    }
    return widen<To>(element);
  }

  template <int V, size_t... I, size_t... O>
  OPFORGE_INLINE void apply(int64_t first, std::index_sequence<I...> /*inputs*/,
                            std::index_sequence<O...> /*outputs*/, const Pack<Stored<X>, V>... in,
                            Pack<Stored<Y>, V>... out) const {
    OPFORGE_UNROLL
    for (int lane = 0; lane < V; ++lane) {
      [&](Out... results) {
        functor(argument<In>(operands.at[I], in.get(lane))..., results...);
        (out.set(lane, narrow<Y>(results)), ...);
      }(Out{}...);
    }
    (put(operands.at[kInputs + O], first, out), ...);
  }

  template <class T, int V>
  OPFORGE_INLINE static void put(const Operand& out, int64_t first, const Pack<T, V>& pack) {
    if (out.data == nullptr) return;
    T* to = static_cast<T*>(out.data) + first;
    if constexpr (sizeof...(Out) > 1) {  // Only the first output is sure to be aligned.
      if (!aligned(to, sizeof(T) * V)) {
        OPFORGE_UNROLL
        for (int lane = 0; lane < V; ++lane) to[lane] = pack.get(lane);
        return;
      }
    }
    store_pack<V>(to, pack);
  }

  F functor;
  int64_t count;
  int head = 0;
  bool long_rows = true;
  Operands<kInputs + sizeof...(Out)> operands;
};

}  // namespace opforge::cuda
