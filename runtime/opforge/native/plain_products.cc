#include "opforge/native/plain_products.h"

#include "opforge/device/threads.h"
#include "opforge/native/dot.h"

namespace opforge::native {
namespace {

constexpr double kWorkPerThread = 1 << 16;

// A tile of the result and a panel of b take 32 KiB each.
constexpr int64_t kPlainRows = 64;
constexpr int64_t kPanelRows = 64;
template <class T>
constexpr int64_t kTileColumns = 512 / sizeof(T);

constexpr int64_t kFewColumns = 8;
constexpr int kTermsAtOnce = 4;  // Each pass over a row of sums loads and stores it.

template <class T>
using Line = Stored<T>[kTileColumns<T>];

template <class T>
void multiply_by_dots(const Product product) {
  using S = Stored<T>;
  const auto& [a, b, y] = product;
  const bool dense = !kIsFloat<T> && a.column_stride == 1 && b.row_stride == 1;  // Vectorised.
  for (int64_t i = 0; i < y.rows; ++i) {
    for (int64_t j = 0; j < y.columns; ++j) {
      const S* row = a.at<S>(i, 0);
      const S* column = b.at<S>(0, j);
      *y.at<S>(i, j) = dense ? dot<T>(row, 1, column, 1, a.columns)
                             : dot<T>(row, a.column_stride, column, b.row_stride, a.columns);
    }
  }
}

template <class T, int Terms>
void add_lines(Stored<T>* __restrict sums, const Stored<T>* a, int64_t a_stride,
               const Line<T>* lines, int64_t columns) {
  Stored<T> factors[Terms];
  for (int t = 0; t < Terms; ++t) factors[t] = a[t * a_stride];
  for (int64_t j = 0; j < columns; ++j) {
    Stored<T> sum = sums[j];
    for (int t = 0; t < Terms; ++t) sum = add_product<T>(sum, factors[t], lines[t][j]);
    sums[j] = sum;
  }
}

// The panel is a contiguous copy of b, so that the inner loop is vectorised whatever its strides.
template <class T>
void add_panel(Line<T>* sums, const Matrix a, const Matrix b) {
  using S = Stored<T>;
  Line<T> panel[kPanelRows];
  for (int64_t p = 0; p < b.rows; ++p) {
    for (int64_t j = 0; j < b.columns; ++j) panel[p][j] = *b.at<S>(p, j);
  }
  for (int64_t i = 0; i < a.rows; ++i) {
    int64_t p = 0;
    for (; p + kTermsAtOnce <= b.rows; p += kTermsAtOnce) {
      add_lines<T, kTermsAtOnce>(sums[i], a.at<S>(i, p), a.column_stride, panel + p, b.columns);
    }
    for (; p < b.rows; ++p) add_lines<T, 1>(sums[i], a.at<S>(i, p), 0, panel + p, b.columns);
  }
}

template <class T>
void multiply_by_panels(const Product& tile) {
  const Matrix y = tile.y;
  Line<T> sums[kPlainRows];
  for (int64_t i = 0; i < y.rows; ++i) std::fill_n(sums[i], y.columns, 0);
  for (int64_t p = 0; p < tile.k(); p += kPanelRows) {
    const Product terms = tile.term_range(p, std::min(p + kPanelRows, tile.k()));
    add_panel<T>(sums, terms.a, terms.b);
  }
  for (int64_t i = 0; i < y.rows; ++i) {
    for (int64_t j = 0; j < y.columns; ++j) *y.at<Stored<T>>(i, j) = sums[i][j];
  }
}

template <class T>
void multiply_tile(const Product& tile) {
  if constexpr (!kIsFloat<T>) {
    const bool dots_are_dense = tile.a.column_stride == 1 && tile.b.row_stride == 1;
    if (tile.n() >= kFewColumns && !(dots_are_dense && tile.k() >= kPanelRows && tile.m() < 4)) {
      return multiply_by_panels<T>(tile);
    }
    // A tile has no more rows than any type's panel has columns, so its transpose is a tile too.
    if (tile.m() >= kFewColumns && !dots_are_dense) return multiply_by_panels<T>(tile.transposed());
  }
  multiply_by_dots<T>(tile);
}

template <class T>
void multiply(const Products& products) {
  static_assert(kPlainRows <= kTileColumns<T> && kFewColumns <= kPlainRows);
  const int64_t m = products.first.m();
  const int64_t n = products.first.n();
  const int64_t down = ceil_div(m, kPlainRows);
  const int64_t tiles = down * ceil_div(n, kTileColumns<T>);
  const double tile_work = products.first.work() / static_cast<double>(tiles);
  const auto grain = static_cast<int64_t>(kWorkPerThread / tile_work);
  parallel_for(products.count() * tiles, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      if (tiles == 1) {
        multiply_tile<T>(products[index]);
        continue;
      }
      const int64_t i = index % tiles % down * kPlainRows;
      const int64_t j = index % tiles / down * kTileColumns<T>;
      multiply_tile<T>(products[index / tiles]
                           .row_range(i, std::min(i + kPlainRows, m))
                           .column_range(j, std::min(j + kTileColumns<T>, n)));
    }
  });
}

}  // namespace

void multiply_with_loops(const Products& products) {
  if (products.dtype.repr() == Repr::kFloat32) return multiply<float>(products);
  if (products.dtype.repr() == Repr::kFloat64) return multiply<double>(products);
  visit_exact_type(products.dtype, [&](auto type) { multiply<decltype(type)>(products); });
}

}  // namespace opforge::native
