// Shares products among threads, in pieces that a BLAS with 32-bit sizes can take.
#include "opforge/native/blas.h"

#include <numeric>

#include "opforge/device/threads.h"
#include "opforge/native/blas_calls.h"

namespace opforge::native {
namespace {

constexpr double kBlasWorkPerThread = 1 << 20;
// An element that is loaded from memory takes as long as this many multiplications.
constexpr double kWorkPerElement = 8;
constexpr int kMostThreads = 64;   // OpenBLAS has a fixed number of buffers for its callers.
constexpr int64_t kTileEdge = 16;  // Tiles are cut at whole vectors.

bool exceeds(int64_t limit, int64_t size, int64_t stride, int64_t other_stride) {
  return size > 1 && std::max({size, stride, other_stride}) > limit;
}

// An axis with too long a stride is halved down to size 1, where its stride is not used.
void multiply_within(int64_t limit, const Product& product, bool adds) {
  const auto& [a, b, y] = product;
  if (const int64_t m = product.m(); exceeds(limit, m, a.row_stride, y.row_stride)) {
    multiply_within(limit, product.row_range(0, m / 2), adds);
    multiply_within(limit, product.row_range(m / 2, m), adds);
  } else if (exceeds(limit, product.n(), b.column_stride, y.column_stride)) {
    multiply_within(limit, product.transposed(), adds);
  } else if (const int64_t k = product.k(); exceeds(limit, k, a.column_stride, b.row_stride)) {
    multiply_within(limit, product.term_range(0, k / 2), adds);
    multiply_within(limit, product.term_range(k / 2, k), /*adds=*/true);
  } else {
    call_blas(product, adds);
  }
}

int64_t threads_for(const Products& products) {
  const Product& one = products.first;
  const auto elements = static_cast<double>((one.m() + one.n()) * one.k() + one.m() * one.n());
  const double work =
      static_cast<double>(products.count()) * (one.work() + kWorkPerElement * elements);
  if (work < 2 * kBlasWorkPerThread) return 1;
  return static_cast<int64_t>(
      std::min<double>(work / kBlasWorkPerThread, std::min(num_threads(), kMostThreads)));
}

// A result cut into `down` by `across` tiles. Each tile packs its own rows of a and columns of b,
// so the squarest cost least.
class Tiling {
 public:
  Tiling(const Product& product, int64_t tiles) : across_(tiles) {
    const auto edges = [&](int64_t down) {
      return product.m() / down + product.n() / (tiles / down);
    };
    for (int64_t down = 2; down <= tiles; ++down) {
      if (tiles % down == 0 && edges(down) <= edges(down_)) down_ = down;
    }
    across_ = tiles / down_;
  }

  // It may be empty.
  Product tile(const Product& product, int64_t index) const {
    const int64_t i = index / across_;
    const int64_t j = index % across_;
    return product.row_range(cut(product.m(), i, down_), cut(product.m(), i + 1, down_))
        .column_range(cut(product.n(), j, across_), cut(product.n(), j + 1, across_));
  }

 private:
  static int64_t cut(int64_t size, int64_t part, int64_t parts) {
    const int64_t edge = size >= 4 * kTileEdge * parts ? kTileEdge : 1;
    return part == parts ? size : size / edge * part / parts * edge;
  }

  int64_t down_ = 1;
  int64_t across_;
};

}  // namespace

void multiply_with_blas(const Products& products, int64_t limit) {
  const SerialBlas serial;
  const int64_t count = products.count();
  const int64_t threads = threads_for(products);
  // A long batch is shared evenly enough as it is.
  const int64_t tiles = count >= 8 * threads ? 1 : threads / std::gcd(count, threads);
  const Tiling tiling(products.first, tiles);
  const int64_t tasks = count * tiles;
  parallel_for(threads, 1, [&](int64_t begin, int64_t end) {
    for (int64_t task = tasks * begin / threads; task < tasks * end / threads; ++task) {
      const Product tile =
          tiles == 1 ? products[task] : tiling.tile(products[task / tiles], task % tiles);
      if (tile.m() > 0 && tile.n() > 0) multiply_within(limit, tile, /*adds=*/false);
    }
  });
}

}  // namespace opforge::native
