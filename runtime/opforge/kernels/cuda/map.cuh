// The map family's kernels.
#pragma once

#include "opforge/kernels/cuda/entry.cuh"

namespace opforge::cuda {

template <class F, class InputForms, class OutputForms, class Inputs = typename F::Inputs,
          class Outputs = typename F::Outputs>
struct MapTile;

// What one thread does for one tile. It serves dense, broadcast, strided and misaligned operands.
// `data(k)` gives the address of operand k.
template <class F, class... X, class... Y, class... In, class... Out>
struct MapTile<F, Types<X...>, Types<Y...>, Types<In...>, Types<Out...>> {
  static constexpr int kInputs = sizeof...(X);
  static constexpr int kOperands = kInputs + sizeof...(Y);
  static constexpr int kLanes = pack_lanes(kForms<X..., Y...>, kOperands);
  static constexpr int kTile = kLanes * kMapThreads;

  // Tiles start at the first output's first whole pack. The last block takes what is left after
  // the whole tiles, and the `head` elements before them.
  template <class Data, size_t... I, size_t... O>
  OPFORGE_INLINE void run(const MapPlan& plan, int64_t block, Data data,
                          std::index_sequence<I...> inputs, std::index_sequence<O...> outputs) {
    const int thread = threadIdx.x;
    const int64_t begin = plan.head + block * kTile;
    const bool whole = plan.count - begin >= kTile;
    if (whole && plan.has_packs) {
      const int64_t first = begin + int64_t{thread} * kLanes;
      return apply<kLanes>(
          data, [&](const Indexer& /*dense*/) { return first; }, inputs, outputs,
          fetch<kLanes, X>(data(I), 0, operands[I].indexer, first)...,
          Pack<Stored<Y>, kLanes>{}...);
    }
    const int64_t end = whole ? begin + kTile : plan.count + plan.head;
    OPFORGE_NO_UNROLL
    for (int64_t k = begin + thread; k < end; k += kMapThreads) {
      const int64_t i = k < plan.count ? k : k - plan.count;
      const auto offset = [&](const Indexer& indexer) { return indexer.offset(i); };
      apply<1>(data, offset, inputs, outputs,
               single(load<X>(data(I), offset(operands[I].indexer)))..., Pack<Stored<Y>, 1>{}...);
    }
  }

  template <class T>
  OPFORGE_INLINE static Pack<T, 1> single(T element) {
    Pack<T, 1> pack;
    pack.set(0, element);
    return pack;
  }

  template <class To, class From>
  OPFORGE_INLINE static To argument(const Operand& in, const void* data, Stored<From> element) {
    if constexpr (std::is_same_v<From, Float16> || std::is_same_v<From, Bfloat16>) {
      if (in.is_wide) return convert<To>(*static_cast<const float*>(data));
    }
    return value_of<To, From>(element, in);
  }

  template <int V, class Data, class Offset, size_t... I, size_t... O>
  OPFORGE_INLINE void apply(Data data, Offset offset, std::index_sequence<I...> /*inputs*/,
                            std::index_sequence<O...> /*outputs*/, const Pack<Stored<X>, V>... in,
                            Pack<Stored<Y>, V>... out) {
    if constexpr (requires(F own, In... values) { own.prepare(values...); }) {
      functor.prepare(argument<In, X>(operands[I], data(I), in.get(0))...);
    }
    OPFORGE_UNROLL
    for (int lane = 0; lane < V; ++lane) {
      [&](Out... results) {
        functor(argument<In, X>(operands[I], data(I), in.get(lane))..., results...);
        (out.set(lane, encoded<Y>(results, operands[kInputs + O].format)), ...);
      }(Out{}...);
    }
    const auto store = [&]<class T>(size_t k, const Pack<T, V>& pack) {
      if (data(k) != nullptr) put(static_cast<T*>(data(k)) + offset(operands[k].indexer), pack);
    };
    (store(kInputs + O, out), ...);
  }

  F functor;
  const Operand* operands;
};

// One tile per block: a grid-stride loop is measurably slower.
template <class F, class... X, class... Y>
struct Grid<Path::kMap, F, Types<X...>, Types<Y...>> {
  using Tile = MapTile<F, Types<X...>, Types<Y...>>;
  using Arguments = KernelArguments<MapPlan, Operand, Tile::kOperands, F>;
  static constexpr int kThreads = kMapThreads;

  __device__ __forceinline__ static void run(const Arguments& arguments) {
    Tile{arguments.functor(), arguments.operands}.run(
        arguments.plan, blockIdx.x, [&](size_t k) { return arguments.operands[k].data; },
        std::index_sequence_for<X...>(), std::index_sequence_for<Y...>());
  }
};

// The maps differ only in their sizes and addresses, which list_words() lays out.
template <class F, class... X, class... Y>
struct Grid<Path::kMapList, F, Types<X...>, Types<Y...>> {
  using Tile = MapTile<F, Types<X...>, Types<Y...>>;
  struct Table {
    uint64_t words[list_words(Tile::kOperands, F::kValues, F::kFormats)];
  };
  using Arguments = KernelArguments<Table, Operand, Tile::kOperands, F>;
  static constexpr int kThreads = kMapThreads;

  __device__ __forceinline__ static void run(const Arguments& arguments) {
    const auto entry = [&](int map) {
      return arguments.plan.words + 1 + map * (1 + Tile::kOperands);
    };
    int low = 0;
    for (auto high = static_cast<int>(arguments.plan.words[0]); high - low > 1;) {
      const int middle = (low + high) / 2;
      (*entry(middle) >> 32 <= blockIdx.x ? low : high) = middle;
    }
    const uint64_t* own = entry(low);
    Tile{arguments.functor(), arguments.operands}.run(
        MapPlan{static_cast<uint32_t>(*own)}, blockIdx.x - static_cast<int64_t>(*own >> 32),
        [&](size_t k) { return reinterpret_cast<void*>(own[1 + k]); },
        std::index_sequence_for<X...>(), std::index_sequence_for<Y...>());
  }
};

}  // namespace opforge::cuda
