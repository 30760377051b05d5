// What the matrix cannot reach in the native ops: how work is planned and cut up, on the CPU and
// on CUDA.
#include <random>

#include "opforge/kernels/families.h"
#include "opforge/native/cuda/backend.h"
#include "opforge/native/products.h"
#include "opforge/native/sort_rows.h"
#include "support.h"

namespace opforge::native {
namespace {

class ThreadCount {
 public:
  explicit ThreadCount(int count) { set_num_threads(count); }
  ~ThreadCount() { set_num_threads(0); }
};

// Whole numbers from -range to range, so that float sums are exact and sorts meet ties.
Tensor numbers(const Shape& shape, DType dtype, int range = 4) {
  std::minstd_rand random(element_count(shape));
  std::vector<int> values(element_count(shape));
  for (int& value : values) value = static_cast<int>(random() % (2 * range + 1)) - range;
  return from_values(values, shape, dtype);
}

Tensor reversed(const Tensor& x, int64_t axis) {
  return views::slice(x, axis, std::nullopt, std::nullopt, -1);
}

// The same values with padded rows, or with each matrix stored by columns.
enum class Layout { kDense, kPadded, kTransposed };
constexpr Layout kLayouts[] = {Layout::kDense, Layout::kPadded, Layout::kTransposed};

Tensor laid_out(const Tensor& x, Layout layout) {
  Shape shape = x.shape();
  Ints order(x.ndim(), 0);
  std::iota(order.begin(), order.end(), 0);
  if (layout == Layout::kTransposed && x.ndim() > 1) std::swap(order.back(), order[x.ndim() - 2]);
  if (layout == Layout::kPadded && x.ndim() > 0) shape.back() += 3;
  const Tensor whole = allocate(shape, x.dtype(), x.device(), order);
  Tensor result = whole.as_strided(x.shape(), whole.strides());
  kernels::copy(result, x);
  return result;
}

// `multiply` must give matmul's values for every kind of batch, in every layout.
void expect_multiplies(DType dtype, FunctionRef<void(const Products&)> multiply,
                       Device device = Device::cpu()) {
  const std::pair<Shape, Shape> shapes[] = {
      {{19}, {19}},          {{13, 19}, {19}},          {{19}, {3, 19, 11}},
      {{13, 19}, {19, 11}},  {{13, 1}, {1, 11}},        {{4, 5, 19}, {19, 11}},
      {{5, 19}, {4, 19, 1}}, {{3, 1, 19}, {3, 19, 11}}, {{2, 1, 5, 7}, {3, 7, 6}},
  };
  for (const auto& [left, right] : shapes) {
    const Tensor expected = matmul(numbers(left, dtype), numbers(right, dtype));
    const Tensor a = to_device(numbers(left, dtype), device);
    const Tensor b = to_device(numbers(right, dtype), device);
    const Tensor initial = to_device(numbers(expected.shape(), dtype), device);
    for (int layouts = 0; layouts < 27; ++layouts) {
      const Tensor y = laid_out(initial, kLayouts[layouts / 9]);
      multiply(
          Products(laid_out(a, kLayouts[layouts % 3]), laid_out(b, kLayouts[layouts / 3 % 3]), y));
      ASSERT_EQ(values_of(y), values_of(expected)) << text(a, " @ ", b, ", layouts ", layouts);
    }
  }
}

TEST(MatrixProduct, ABatchAgainstOneMatrixIsOneProduct) {
  const Tensor rows = laid_out(numbers({2, 3, 4, 5}, float32), Layout::kPadded);
  const Products stacked(rows, numbers({5, 6}, float32), allocate({2, 3, 4, 6}, float32));
  EXPECT_EQ(stacked.count(), 1);
  EXPECT_EQ(stacked.first.m(), 24);
  const Products columns(numbers({4, 5}, float32), numbers({7, 5, 1}, float32),
                         allocate({7, 4, 1}, float32));
  EXPECT_EQ(columns.count(), 1);
  EXPECT_EQ(columns.first.n(), 7);
}

TEST(MatrixProduct, ReadsAndWritesEveryLayout) {
  const std::pair<Shape, Shape> shapes[] = {
      {{19}, {19, 300}}, {{300, 19}, {19}}, {{3, 300}, {300, 70}}, {{4, 25, 300}, {300, 41}}};
  for (const auto& [left, right] : shapes) {
    const Tensor exact = matmul(numbers(left, int32, 1), numbers(right, int32, 1));
    for (const DType dtype : {float32, float64, float16, bfloat16}) {
      for (int layouts = 0; layouts < 27; ++layouts) {
        const Tensor y = laid_out(numbers(exact.shape(), dtype), kLayouts[layouts / 9]);
        matmul_into(y, laid_out(numbers(left, dtype, 1), kLayouts[layouts % 3]),
                    laid_out(numbers(right, dtype, 1), kLayouts[layouts / 3 % 3]));
        ASSERT_EQ(values_of(y), values_of(exact)) << text(y, ", layouts ", layouts);
      }
    }
  }
}

TEST(MatrixProduct, AnyNumberOfThreadsCoversTheResult) {
  const std::pair<Shape, Shape> shapes[] = {
      {{301, 90}, {90, 277}}, {{3, 150, 90}, {3, 90, 170}}, {{2, 200000}, {200000, 3}}};
  for (const auto& [left, right] : shapes) {
    const Values expected = values_of(matmul(numbers(left, int32), numbers(right, int32)));
    for (const int threads : {1, 2, 6, 7}) {
      const ThreadCount count(threads);
      EXPECT_TRUE(values_of(matmul(numbers(left, float32), numbers(right, float32))) == expected)
          << text(left, " on ", threads, " threads");
    }
  }
}

TEST(MatrixProduct, ZeroTimesInfinityIsNanOnEveryPath) {
  for (const int64_t m : {1, 2, 67}) {
    for (const int64_t n : {1, 3, 130}) {
      for (const Layout layout : kLayouts) {
        for (const double left : {0.0, HUGE_VAL}) {
          const Tensor a = from_values(Values(m, left), {m, 1}, float32);
          const Tensor b = from_values(Values(n, left == 0 ? HUGE_VAL : 0), {1, n}, float32);
          for (const int64_t k : {1, 70}) {
            expect_tensor(matmul(laid_out(views::broadcast_to(a, {m, k}), layout),
                                 laid_out(views::broadcast_to(b, {k, n}), layout)),
                          float32, {m, n}, Values(m * n, NAN));
          }
        }
      }
    }
  }
}

TEST(MatrixProduct, AnIntegerIsRoundedToThePromotedDTypeFirst) {
  const Tensor y =
      matmul(from_values(Values{2049, -2048}, {2}, int32), from_values(Values{1, 1}, {2}, float16));
  expect_tensor(y, float16, {}, {0});
}

template <class Code>
void expect_keys_order_every_code(DType dtype) {
  std::vector<Code> codes(size_t{1} << 8 * sizeof(Code));
  std::iota(codes.begin(), codes.end(), 0);
  const SortKey<Code> key(dtype);
  std::sort(codes.begin(), codes.end(), [&](Code a, Code b) { return key(a) < key(b); });
  const Values values = values_of(Tensor::borrow(codes.data(), dtype, {std::ssize(codes)}));
  for (size_t i = 1; i < codes.size(); ++i) {
    const double low = values[i - 1];
    const double high = values[i];
    const bool ties = low == high || (std::isnan(low) && std::isnan(high));
    ASSERT_TRUE(ties || low < high || std::isnan(high)) << text(dtype, ": ", low, ", ", high);
    ASSERT_EQ(key(codes[i - 1]) == key(codes[i]), ties) << text(dtype, ": ", low, ", ", high);
  }
}

TEST(SortKey, OrdersEveryCodeOfTheNarrowDTypes) {
  static constexpr DTypeInfo kFnuz = {
      "fnuz",         Kind::kFloat,   1,
      Repr::kNarrow8, Repr::kFloat32, narrow_format(4, 3, 8, Specials::kFnuz, Overflow::kNan)};
  for (const DType dtype : {dtype_of<bool>(), int8, uint8, float8_e4m3fn, DType(&kFnuz)}) {
    expect_keys_order_every_code<uint8_t>(dtype);
  }
  for (const DType dtype : {int16, float16, bfloat16})
    expect_keys_order_every_code<uint16_t>(dtype);
}

TEST(SortingOrder, ThreadsShareOneLongRow) {
  const ThreadCount count(5);
  for (const DType dtype : {float32, int64}) {
    const Tensor x = numbers({100000}, dtype, 20000);
    const Values values = values_of(x);
    std::vector<int64_t> expected(values.size());
    std::iota(expected.begin(), expected.end(), 0);
    std::sort(expected.begin(), expected.end(), [&](int64_t i, int64_t j) {
      return values[i] != values[j] ? values[i] > values[j] : i < j;
    });
    EXPECT_TRUE(to_vector<int64_t>(argsort(x, 0, true, true)) == expected) << text(dtype);
  }
}

TEST(SortingOrder, NetworksOfEveryDepthAreStableOnEveryInstructionSet) {
  for (const int64_t length : {6, 8, 9, 17, 31, 33, 100, 129, 257, 700, 1025, 2049, 4100, 8192}) {
    for (const DType dtype : {float32, bfloat16, int8, int32}) {
      const Tensor x = numbers({11, length}, dtype, 100);
      // 64-bit keys take the radix sort.
      const Values expected = values_of(argsort(astype(x, float64), 1, length % 2 == 0, true));
      for (int isa = 0; isa <= static_cast<int>(best_isa()); ++isa) {
        set_isa(static_cast<Isa>(isa));
        for (const Layout layout : {Layout::kDense, Layout::kTransposed}) {
          ASSERT_TRUE(values_of(argsort(laid_out(x, layout), 1, length % 2 == 0, true)) == expected)
              << text(x, " on ", isa);
        }
      }
    }
  }
}

#if OPFORGE_WITH_CUDA
using CudaNative = OnGpu;

TEST_F(CudaNative, GemmCallsCoverEveryLayout) {
  expect_multiplies(
      float32, [](const Products& all) { multiply_with_cublas(all, kGpu); }, kGpu);
}

TEST_F(CudaNative, ABatchThatRunsDownwardsTakesOneCallEach) {
  const Tensor a = numbers({2, 3, 4, 5}, float32);
  const Tensor b = numbers({2, 3, 5, 6}, float32);
  const Tensor y = matmul(reversed(to_device(a, kGpu), 1), to_device(b, kGpu));
  EXPECT_EQ(values_of(y), values_of(matmul(reversed(a, 1), b)));
}

TEST_F(CudaNative, TheGridMultipliesIntegersAndBools) {
  for (const DType dtype : {dtype_of<bool>(), int8, uint16, int32, int64}) {
    expect_multiplies(
        dtype, [](const Products& all) { multiply_with_grid(all, kGpu); }, kGpu);
  }
}

TEST_F(CudaNative, ShortRowsLongRowsAndGroupsOfRowsSortAsOnTheCpu) {
  for (const DType dtype : {int8, float16, float32, float64}) {
    for (const int64_t length : {5, 128, 129}) {  // Up to 128, places are found by counting.
      for (const int64_t at_once : {int64_t{1}, 4 * length, 6 * length}) {
        for (const bool descending : {false, true}) {
          const Tensor x = numbers({2, length, 3}, dtype, 30);
          const Tensor order = laid_out(allocate(x.shape(), int64, kGpu), Layout::kPadded);
          sort_on_gpu({reversed(to_device(x, kGpu), 2), order, 1, descending}, kGpu, at_once);
          ASSERT_EQ(values_of(order), values_of(argsort(reversed(x, 2), 1, descending, true)))
              << text(x);
        }
      }
    }
  }
}

TEST_F(CudaNative, SortingRefusesAnAxisBeyondItsIndices) {
  const Tensor x = views::broadcast_to(allocate({1}, int64, kGpu), {int64_t{INT32_MAX} + 1});
  EXPECT_THROW(sort_on_gpu({x, x, 0, false}, kGpu), ValueError);
}

TEST_F(CudaNative, SearchesAgreeWithTheCpu) {
  const Tensor falling = from_values(Values{NAN, 3, 1, 1, -0.0, -2}, {6}, float32);
  const Tensor values = numbers({3, 201}, float32);
  for (const std::string_view side : {"left", "right"}) {
    const Tensor points =
        searchsorted(reversed(to_device(falling, kGpu), 0), to_device(values, kGpu), side);
    EXPECT_EQ(values_of(points), values_of(searchsorted(reversed(falling, 0), values, side)));
  }
}
#endif

}  // namespace
}  // namespace opforge::native
