// Windows and joins as output-driven gathers: what one thread does.
#pragma once

#include "opforge/kernels/cuda/launcher.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cuda {

// Where an output element comes from: a source row, the column in it, and how many output
// elements, this one included, the row still feeds.
template <class Row>
struct Run {
  Row row;
  int32_t column;
  int32_t left;
};

// A window whose indices and offsets all fit 30 bits, and whose edges lie within one reflection.
// Outside the source, a coordinate c shows c * slope + below or above; with Fills, the fill value.
template <class W, bool Fills, int Rank>
struct NearWindow {
  using Element = W;
  struct Axis {
    Divisor size;
    int32_t source_size = 1;
    int32_t start = 0;
    int32_t stride = 0;
    int32_t below = 0;
    int32_t above = 0;
  };

  explicit NearWindow(const WindowJob& job) : in(static_cast<const W*>(job.in)) {
    __builtin_memcpy(&fill, job.fill, sizeof fill);
    slope = job.edge == Edge::kWrap ? 1 : job.edge == Edge::kEdge ? 0 : -1;
    for (size_t a = 0; a < job.axes.size(); ++a) {
      const WindowAxis& axis = job.axes[a];
      const int64_t n = axis.source_size;
      const auto intercept = [&](int64_t c) {
        return source_coordinate(job.edge, c, n) - c * slope;
      };
      axes[a] = {Divisor(axis.size),
                 static_cast<int32_t>(n),
                 static_cast<int32_t>(axis.start),
                 static_cast<int32_t>(axis.stride),
                 static_cast<int32_t>(intercept(-1)),
                 static_cast<int32_t>(intercept(n))};
    }
  }

  OPFORGE_INLINE bool remap(int32_t& c, const Axis& axis) const {
    const bool inside = static_cast<uint32_t>(c) < static_cast<uint32_t>(axis.source_size);
    if (Fills) return inside;
    c = inside ? c : c * slope + (c < 0 ? axis.below : axis.above);
    return true;
  }

  OPFORGE_INLINE Run<int32_t> locate(int32_t i) const {
    const int32_t column = axes[0].size.split(i);
    uint32_t row = 0;  // Unsigned: outside the source it is not used, and may wrap.
    bool inside = true;
    OPFORGE_UNROLL
    for (int a = 1; a < Rank; ++a) {
      int32_t c = (a + 1 < Rank ? axes[a].size.split(i) : i) + axes[a].start;
      inside &= remap(c, axes[a]);
      row += static_cast<uint32_t>(c) * axes[a].stride;
    }
    return {static_cast<int32_t>(row), inside ? column + axes[0].start : INT32_MIN / 2,
            static_cast<int32_t>(axes[0].size.value) - column};
  }

  OPFORGE_INLINE W read(int32_t row, int32_t column) const {
    W value = fill;
    if (remap(column, axes[0])) value = in[row + column * axes[0].stride];
    return value;
  }

  const W* in;
  W fill;
  int32_t slope;
  Axis axes[Rank];  // Innermost first; unused ones have size 1.
};

// Input k supplies columns [begin[k], begin[k + 1]) of each row. Indices fit 30 bits.
template <class W>
struct Joined {
  using Element = W;

  explicit Joined(const JoinJob& job)
      : inputs(static_cast<int32_t>(job.inputs.size())), width(job.row_bytes / int64_t{sizeof(W)}) {
    for (int k = 0; k < inputs; ++k) {
      in[k] = static_cast<const W*>(job.inputs[k].data);
      begin[k + 1] = begin[k] + static_cast<int32_t>(job.inputs[k].run_bytes / sizeof(W));
    }
  }

  OPFORGE_INLINE Run<const W*> locate(int32_t i) const {
    const int32_t column = width.split(i);
    int k = 0;
    OPFORGE_NO_UNROLL
    for (int left = inputs; left > 1; left -= left / 2) {
      k += column >= begin[k + left / 2] ? left / 2 : 0;
    }
    return {in[k] + i * (begin[k + 1] - begin[k]), column - begin[k], begin[k + 1] - column};
  }

  OPFORGE_INLINE W read(const W* row, int32_t column) const { return row[column]; }

  const W* in[kMostJoined] = {};
  int32_t begin[kMostJoined + 1] = {};
  int32_t inputs;
  Divisor width;
};

template <class Source>
OPFORGE_INLINE typename Source::Element element_of(const Source& source, int32_t i) {
  const auto run = source.locate(i);
  return source.read(run.row, run.column);
}

// Each element is located on its own, which reaches the memory ceiling from 4 bytes up.
template <class Source>
struct GatherElements {
  using W = typename Source::Element;
  static constexpr int kEach = sizeof(W) < 4 ? 4 : kPackBytes / sizeof(W);
  static constexpr int kTile = kEach * kMapThreads;

  int64_t blocks() const { return ceil_div(count, kTile); }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    const int32_t first = static_cast<int32_t>(block) * kTile + thread;
    W values[kEach];
    OPFORGE_UNROLL
    for (int u = 0; u < kEach; ++u) {
      values[u] = element_of(source, least(first + u * kMapThreads, count - 1));
    }
    OPFORGE_UNROLL
    for (int u = 0; u < kEach; ++u) {
      if (first + u * kMapThreads < count) out[first + u * kMapThreads] = values[u];
    }
  }

  W* out;
  int32_t count;
  Source source;
};

// Narrower elements are gathered into aligned packs. Every run holds a pack at least, so a pack
// spans two at most: both are located, and each element picks one without a branch.
template <class Source>
struct GatherPacks {
  using W = typename Source::Element;
  static constexpr int kLanes = kPackBytes / sizeof(W);
  static constexpr int kPacks = 32 / kLanes;
  static constexpr int kTile = kPacks * kLanes * kMapThreads;

  // The last block takes what is left after the whole tiles, and the head before them.
  int64_t blocks() const { return (count - head_of(out, sizeof(W), kLanes, count)) / kTile + 1; }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    const int32_t head = head_of(out, sizeof(W), kLanes, count);
    const int32_t begin = head + static_cast<int32_t>(block) * kTile;
    if (count - begin >= kTile) return whole_tile(begin + thread * kLanes);
    OPFORGE_NO_UNROLL
    for (int32_t k = begin + thread; k < count + head; k += kMapThreads) {
      const int32_t i = k < count ? k : k - count;
      out[i] = element_of(source, i);
    }
  }

  OPFORGE_INLINE void whole_tile(int32_t first) const {
    constexpr int kStep = kMapThreads * kLanes;
    W values[kPacks][kLanes];
    OPFORGE_UNROLL
    for (int u = 0; u < kPacks; ++u) {
      const auto a = source.locate(first + u * kStep);
      const auto b = source.locate(first + u * kStep + kLanes - 1);
      OPFORGE_UNROLL
      for (int j = 0; j < kLanes; ++j) {
        const bool in_a = j == 0 || j < a.left;
        values[u][j] =
            source.read(in_a ? a.row : b.row, (in_a ? a.column : b.column - (kLanes - 1)) + j);
      }
    }
    OPFORGE_UNROLL
    for (int u = 0; u < kPacks; ++u) {
      Pack<W, kLanes> pack;
      OPFORGE_UNROLL
      for (int j = 0; j < kLanes; ++j) pack.set(j, values[u][j]);
      store_pack<kLanes>(out + first + u * kStep, pack);
    }
  }

  W* out;
  int32_t count;
  Source source;
};

// Any window, with 64-bit indices.
template <class W>
struct FarWindow {
  explicit FarWindow(const WindowJob& job)
      : out(static_cast<W*>(job.out)),
        in(static_cast<const W*>(job.in)),
        count(job.count),
        edge(job.edge),
        rank(static_cast<int>(job.axes.size())) {
    __builtin_memcpy(&fill, job.fill, sizeof fill);
    for (int a = 0; a < rank; ++a) {
      axes[a] = job.axes[a];
      sizes[a] = Divisor(axes[a].size);
    }
  }

  int64_t blocks() const { return ceil_div(count, kMapThreads); }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    const int64_t i = block * kMapThreads + thread;
    if (i >= count) return;
    int64_t rest = i;
    int64_t offset = 0;
    bool inside = true;
    OPFORGE_NO_UNROLL
    for (int a = 0; a < rank; ++a) {
      const int64_t c =
          source_coordinate(edge, sizes[a].split(rest) + axes[a].start, axes[a].source_size);
      inside &= c >= 0;
      offset += c * axes[a].stride;
    }
    out[i] = inside ? in[offset] : fill;
  }

  W* out;
  const W* in;
  int64_t count;
  W fill;
  Edge edge;
  int rank;
  WindowAxis axes[kMaxRank] = {};
  Divisor sizes[kMaxRank];
};

}  // namespace opforge::cuda
