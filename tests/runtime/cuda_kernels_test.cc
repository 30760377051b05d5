// CUDA's kernels at the shapes where their plans change, held to the CPU's or to plain loops.
#include "opforge/kernels/cuda/plans.h"
#include "opforge/kernels/families.h"
#include "support.h"

namespace opforge::cuda {
namespace {

using CudaKernels = OnGpu;

// Whole numbers from `low` up to but without `high`, in no order. They start `offset` elements past
// an aligned address.
Tensor numbers(Device device, const Shape& shape, DType dtype, int64_t offset = 0, int64_t low = 0,
               int64_t high = 101) {
  Values values(element_count(shape) + offset);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    values[i] = static_cast<double>(low + i * i * 31 / 7 % (high - low));
  }
  return from_values(values, {std::ssize(values)}, dtype, device)
      .as_strided(shape, contiguous_strides(shape), offset);
}

// `compute` makes its inputs on the device that it is given.
void expect_as_on_cpu(const std::string& what, FunctionRef<Tensor(Device)> compute) {
  EXPECT_TRUE(values_of(compute(kGpu)) == values_of(compute(Device::cpu()))) << what;
}

TEST(CudaDivisor, DividesExactly) {
  const int64_t large = int64_t{1} << 31;
  for (const int64_t d : {int64_t{1}, int64_t{3}, int64_t{114}, int64_t{65536}, large - 1, large,
                          large + 7, large << 9}) {
    for (const int64_t n :
         {int64_t{0}, d - 1, d, 5 * d + 1, large - 1, large, (large << 20) + 12345}) {
      int64_t quotient = n;
      EXPECT_EQ(Divisor(d).split(quotient), n % d) << n << " / " << d;
      EXPECT_EQ(quotient, n / d) << n << " / " << d;
    }
  }
}

TEST_F(CudaKernels, PacksServeDenseBroadcastAndMisalignedInputs) {
  for (const int64_t offset : {0, 1, 3}) {
    for (const int64_t columns : {1, 3, 8, 67}) {
      const Shape shape = {701, columns};
      for (const Shape& other : {shape, Shape{columns}, Shape{701, 1}, Shape{}}) {
        expect_as_on_cpu(text(shape, " + ", other, ", offset ", offset), [&](Device device) {
          Tensor out = numbers(device, shape, float16, offset);
          add_into(out, numbers(device, shape, float16, offset / 2),
                   numbers(device, other, float16));
          return out;
        });
      }
    }
  }
}

TEST_F(CudaKernels, ACopyOfMisalignedElementsMovesNoMisalignedPack) {
  const Tensor x = numbers(kGpu, {5000}, float32, 1);
  EXPECT_TRUE(values_of(clone(x, kGpu)) == values_of(x));
}

TEST_F(CudaKernels, AMapTakesAnyDTypesAndStrides) {
  expect_as_on_cpu("int8 into bfloat16", [](Device device) {
    const Tensor x = numbers(device, {40, 70}, int8);
    Tensor out = views::slice(numbers(device, {40, 70}, bfloat16), 1, 0, 70, 2);
    kernels::accumulate(out, views::slice(x, 1, std::nullopt, std::nullopt, -2));
    kernels::accumulate(out, numbers(device, {40, 1}, float8_e4m3fn));
    return out;
  });
}

TEST_F(CudaKernels, WindowsInEveryMode) {
  for (const std::string_view mode : {"constant", "reflect", "symmetric", "edge", "wrap"}) {
    for (const DType dtype : {uint8, float16, float32, int64}) {
      for (const Pair& sizes : Pairs{{3, 1}, {3, 9}, {37, 2}, {64, 0}, {64, 16}}) {
        for (const int64_t offset : {0, 1}) {
          const int64_t width = sizes.first;
          const int64_t margin = sizes.second;
          const std::string what =
              text(dtype, " ", width, " by ", margin, ", ", mode, ", ", offset);
          expect_as_on_cpu(what, [&](Device device) {
            Tensor out = numbers(device, {6, 40, width + 2 * margin}, dtype, offset);
            pad_into(out, numbers(device, {3, 40, width}, dtype, offset),
                     {{1, 2}, {0, 0}, {margin, margin}}, mode);
            return out;
          });
        }
      }
    }
  }
}

TEST_F(CudaKernels, JoinsOfRunsOfAnyLength) {
  for (const Ints& runs : {Ints{1, 1, 1}, Ints{17, 40, 16}, Ints{32, 64}, Ints{2, 6, 4, 2, 8}}) {
    for (const int64_t rows : {503, 6001}) {  // The second fills the tiles of an interleaving.
      expect_as_on_cpu(text(rows, " rows of ", runs), [&](Device device) {
        std::vector<Tensor> inputs;
        for (const int64_t run : runs) {
          inputs.push_back(numbers(device, {rows, run}, uint8, 16 * std::ssize(inputs)));
        }
        return concat(inputs, 1);
      });
    }
  }
}

void expect_same_moves(decltype(kernels::gather) move, const Shape& table_shape, int axis,
                       const Shape& index_shape) {
  Shape elements = table_shape;
  elements[axis] = index_shape[axis];
  expect_as_on_cpu(text(table_shape, " at ", index_shape), [&](Device device) {
    const Tensor table = numbers(device, table_shape, float32, 0, 1, 90);
    const Tensor values = numbers(device, elements, float32, 0, 100, 200);
    move(values, table, axis, numbers(device, index_shape, int64, 0, -2, table_shape[axis] + 2));
    return concat({reshape(table, {-1}), reshape(values, {-1})}, 0);
  });
}

template <auto Scatter>
void scatter_with(const Tensor& values, const Tensor& table, int axis, const Tensor& index) {
  Scatter(table, axis, index, values);
}

TEST_F(CudaKernels, RepeatedBroadcastAndOutlyingIndices) {
  for (const auto move :
       {kernels::gather, scatter_with<kernels::scatter>, scatter_with<kernels::scatter_add>}) {
    expect_same_moves(move, {700}, 0, {900});
    expect_same_moves(move, {0}, 0, {5});
    expect_same_moves(move, {9}, 0, {1});
    expect_same_moves(move, {11, 300}, 0, {40, 1});
    expect_same_moves(move, {300, 11}, 1, {300, 40});
    expect_same_moves(move, {3, 7, 2, 5}, 1, {1, 20, 2, 5});
  }
}

TEST_F(CudaKernels, AnIndexOutOfRangeIsNotedAndDisarmed) {
  const Tensor checked =
      kernels::checked_indices(from_values<int64_t>({2, -3, 3, 0}, {4}, int64, kGpu), 3);
  EXPECT_THAT(message_of<IndexError>([] { synchronize(kGpu); }),
              testing::HasSubstr("index 3 is out of range for an axis of size 3"));
  EXPECT_EQ(values_of(checked), (Values{2, 0, -1, 0}));
}

TEST_F(CudaKernels, ScansOfRowsAndColumnsInEitherDirection) {
  for (const Shape& shape : {Shape{1, 5000, 1}, Shape{70, 17, 1}, Shape{2, 4200, 3}}) {
    for (const Combiner combiner : {Combiner::kSum, Combiner::kProd}) {
      for (const bool reversed : {false, true}) {
        const auto scanned = [&](Device device) {
          // Odd, so that a product never wraps to zero.
          const Tensor x =
              bitwise_or(numbers(device, shape, int64, 0, -9, 9), scalar_tensor(1, int64));
          const Tensor result = allocate(shape, int64, device);
          kernels::scan(combiner, x, 1, reversed, result);
          return to_vector<int64_t>(result);
        };
        EXPECT_TRUE(scanned(kGpu) == scanned(Device::cpu())) << text(shape);
      }
    }
  }
}

// Along the middle axis, of whole numbers, whose sum is exact in any order.
void expect_sums(const Shape& shape, DType dtype) {
  const Tensor x = numbers(kGpu, shape, dtype);
  const Values values = values_of(x);
  Values expected(shape[0] * shape[2]);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    expected[i / (shape[1] * shape[2]) * shape[2] + i % shape[2]] += values[i];
  }
  const Tensor result = allocate({shape[0], 1, shape[2]}, float32, kGpu);
  kernels::reduce(Combiner::kSum, source(x), shape, result);
  EXPECT_EQ(values_of(result), expected) << text(x);
}

TEST_F(CudaKernels, SumsOfRowsOfAnyLengthAndAlignment) {
  for (const Shape& shape : {Shape{600, 3, 1}, Shape{9, 1029, 1}, Shape{2, 40001, 1}}) {
    expect_sums(shape, float16);
  }
}

TEST_F(CudaKernels, SumsOfColumnsOfWholePacks) {
  for (const Shape& shape : {Shape{1, 3001, 16}, Shape{2, 70, 264}, Shape{1, 2, 4104}}) {
    expect_sums(shape, float16);
  }
}

TEST_F(CudaKernels, TheGeneralReductionTakesRowsAndColumns) {
  for (const Shape& shape : {Shape{2, 5001, 1}, Shape{130, 5, 1}, Shape{3, 301, 7}}) {
    expect_sums(shape, float64);
  }
}

TEST_F(CudaKernels, ARowProgramReadsPositions) {
  const Tensor x = from_values(Values{1, 7, 3, 4, 5, 6}, {2, 3}, float16, kGpu);
  EXPECT_EQ(values_of(argmax(x, 1)), (Values{1, 2}));
}

#if OPFORGE_WITH_CUDA
void expect_valid_geometry(Path path, int64_t outer, int64_t length, int64_t inner) {
  SCOPED_TRACE(text("path ", static_cast<int>(path), " of ", Ints{outer, length, inner}));
  const ReduceGeometry g = reduce_geometry(path, outer, length, inner, 2);
  const int64_t outputs_per_tile = kReduceThreads / g.lanes * (path == Path::kDenseColumns ? 8 : 1);
  EXPECT_TRUE(g.lanes <= kReduceThreads && (g.lanes & (g.lanes - 1)) == 0);
  EXPECT_GE(g.tiles * outputs_per_tile, outer * inner);
  EXPECT_TRUE(g.piece * g.pieces >= length && g.piece * (g.pieces - 1) < length);
  EXPECT_TRUE(g.pieces <= 65535 && g.tiles <= INT32_MAX && g.piece <= INT32_MAX);
  EXPECT_TRUE(g.pieces == 1 ||
              g.pieces <= length / 4);  // Or reducing the partials might never end.
}

TEST(CudaReduce, GridsCoverTheElementsWithinCudasLimits) {
  for (const int64_t outer : {1, 3, 70000}) {
    for (const int64_t length :
         {int64_t{1}, int64_t{5}, int64_t{4099}, (int64_t{1} << 34) / outer}) {
      expect_valid_geometry(Path::kDenseRows, outer, length, 1);
      for (const int64_t inner : {1, 3, 5000}) {
        expect_valid_geometry(Path::kStrided, outer, length, inner);
      }
      for (const int64_t inner : {8, 4104}) {
        expect_valid_geometry(Path::kDenseColumns, outer, length, inner);
      }
    }
  }
}

#endif

}  // namespace
}  // namespace opforge::cuda
