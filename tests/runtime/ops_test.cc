// Known values of the built-in ops, through the typed API. The cases of dropout_grad, the float
// checks, ones_like, stack and pad state what MindSpore's op tests (Huawei, Apache-2.0) expect.
#include "support.h"

namespace opforge {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

ON_EACH_DEVICE(Ops);

TEST_P(Ops, DropoutGradScalesWhatIsKept) {
  for (const DType dtype : {float32, float16}) {
    const Tensor dy = tensor({3, 1, 2, 4, 1, 4}, {2, 1, 3}, dtype);
    const Tensor mask = tensor({1, 0, 0, 1, 1, 0}, {2, 1, 3}, dtype);
    expect_tensor(dropout_grad(dy, mask), dtype, {2, 1, 3}, {6, 0, 0, 8, 2, 0});
  }
  const Tensor dy = tensor({3, 1, 2, 3, 1, 2, 4, 1, 4, 4, 1, 4}, {2, 2, 3}, float16);
  const Tensor mask = tensor({1, 0, 0, 1, 0, 0, 1, 1, 0, 1, 1, 0}, {2, 2, 3}, float16);
  expect_tensor(dropout_grad(dy, mask), float16, {2, 2, 3}, {6, 0, 0, 6, 0, 0, 8, 2, 0, 8, 2, 0});
}

TEST_P(Ops, DropoutGradTakesAnyKeepProbability) {
  expect_tensor(dropout_grad(tensor({6}, {1, 1}), tensor({1}, {1, 1}), 1), float32, {1, 1}, {6});
  const Tensor dy = tensor({3, 1, 2, 4, 1, 4}, {2, 1, 3}, float16);
  const Tensor mask = tensor({1, 0, 0, 0, 0, 1}, {2, 1, 3}, float16);
  expect_tensor(dropout_grad(dy, mask, 0.3333333333), float16, {2, 1, 3}, {9, 0, 0, 0, 0, 12});
}

TEST_P(Ops, DropoutGradOfNothingIsEmpty) {
  expect_tensor(dropout_grad(tensor({}, {1, 0}), tensor({}, {1, 0}), 1), float32, {1, 0}, {});
}

TEST_P(Ops, FloatChecksFindNanAndInfinity) {
  for (const DType dtype : {float16, float32, float64}) {
    const Tensor with_nan = tensor({1.2, 2, NAN, 88}, {1, 4}, dtype);
    const Tensor with_inf = tensor({INFINITY, 1, 88, 0}, {1, 4}, dtype);
    const Tensor finite = tensor({1, 2, 3, 4, 5, 88}, {3, 2}, dtype);
    expect_tensor(float_status(with_nan), float32, {1}, {1});
    expect_tensor(float_status(with_inf), float32, {1}, {1});
    expect_tensor(float_status(finite), float32, {1}, {0});
    expect_tensor(isnan(with_nan), bool_, {1, 4}, {0, 0, 1, 0});
    expect_tensor(isnan(with_inf), bool_, {1, 4}, Values(4, 0));
    expect_tensor(isnan(finite), bool_, {3, 2}, Values(6, 0));
    expect_tensor(isinf(with_nan), bool_, {1, 4}, Values(4, 0));
    expect_tensor(isinf(with_inf), bool_, {1, 4}, {1, 0, 0, 0});
    expect_tensor(isinf(finite), bool_, {3, 2}, Values(6, 0));
    expect_tensor(isfinite(with_nan), bool_, {1, 4}, {1, 1, 0, 1});
    expect_tensor(isfinite(with_inf), bool_, {1, 4}, {0, 1, 1, 1});
    expect_tensor(isfinite(finite), bool_, {3, 2}, Values(6, 1));
  }
}

TEST_P(Ops, FloatChecksTakeAnUnknownDimension) {
  const Tensor spec = Tensor::shape_only({1, 32, 9, kUnknown}, float32, device());
  const Tensor data = counting({1, 32, 9, 9});
  const auto shapes = [&](const Op& op) {
    const Input unknown[] = {one(spec)};
    const Input known[] = {one(data)};
    return std::pair(infer(op, unknown, {})[0][0].shape(), call(op, known, {})[0][0].shape());
  };
  EXPECT_EQ(shapes(descriptors::float_status), std::pair(Shape{1}, Shape{1}));
  for (const Op* op : {&descriptors::isnan, &descriptors::isinf, &descriptors::isfinite}) {
    EXPECT_EQ(shapes(*op), std::pair(spec.shape(), data.shape()));
  }
}

TEST_P(Ops, OnesLikeKeepsShapeAndDType) {
  expect_tensor(ones_like(counting({2, 3, 4, 4})), float32, {2, 3, 4, 4}, Values(96, 1));
  expect_tensor(ones_like(row({-1.5}, float16)), float16, {1}, {1});
  expect_tensor(ones_like(tensor(Values(27, 0), {3, 3, 3}, int32)), int32, {3, 3, 3},
                Values(27, 1));
  expect_tensor(ones_like(row({5, 6}), uint8), uint8, {2}, {1, 1});
}

TEST_P(Ops, StackJoinsAlongAMiddleAxis) {
  const Values expected = {0, 0, 0, 0, 0, 1, 2,  3,  0, 0, 0, 0, 4,  5,  6,  7,
                           0, 0, 0, 0, 8, 9, 10, 11, 0, 0, 0, 0, 12, 13, 14, 15};
  for (const DType dtype : {float32, float16, int32, int16, uint8, bool_}) {
    Values in_dtype = expected;
    for (double& value : in_dtype) value = dtype == bool_ ? std::min(value, 1.0) : value;
    const Tensor zeros = tensor(Values(16, 0), {2, 2, 2, 2}, dtype);
    expect_tensor(stack({zeros, counting({2, 2, 2, 2}, dtype)}, 2), dtype, {2, 2, 2, 2, 2},
                  in_dtype);
  }
}

TEST_P(Ops, StackTakesManyInputsAndPromotesThem) {
  std::vector<Tensor> many(1000);
  for (int i = 0; i < 1000; ++i) many[i] = tensor({static_cast<double>(i)}, {});
  EXPECT_EQ(values_of(stack(many)), values_of(counting({1000})));
  expect_tensor(stack({row({-1}, int8), row({200}, uint8)}), int16, {2, 1}, {-1, 200});
}

TEST_P(Ops, UnstackReturnsViews) {
  const Tensor x = counting({2, 3});
  const std::vector<Tensor> columns = unstack(x, -1);
  ASSERT_EQ(columns.size(), 3);
  expect_tensor(columns[1], float32, {2}, {1, 4});
  EXPECT_EQ(columns[1].storage(), x.storage());
}

TEST_P(Ops, PadSurroundsWithZeros) {
  expect_tensor(pad(tensor({1, 2, 3, 4}, {2, 2}), {{1, 1}, {1, 1}}), float32, {4, 4},
                {0, 0, 0, 0, 0, 1, 2, 0, 0, 3, 4, 0, 0, 0, 0, 0});
}

// The elements of a row-major tensor of `shape` that lie inside the paddings.
Values interior(const Values& values, const Shape& shape, const Pairs& paddings) {
  Values inside;
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    bool keep = true;
    int64_t rest = i;
    for (size_t axis = shape.size(); axis-- > 0; rest /= shape[axis]) {
      const int64_t at = rest % shape[axis];
      keep = keep && at >= paddings[axis].first && at < shape[axis] - paddings[axis].second;
    }
    if (keep) inside.push_back(values[i]);
  }
  return inside;
}

TEST_P(Ops, PadGrowsRowsColumnsAndChannels) {
  const std::tuple<Shape, Pairs, Shape> cases[] = {
      {{40, 40}, {{2, 3}, {0, 0}}, {45, 40}},
      {{40, 40}, {{0, 0}, {3, 3}}, {40, 46}},
      {{3, 10, 30, 30}, {{0, 0}, {0, 0}, {3, 0}, {0, 0}}, {3, 10, 33, 30}},
      {{3, 10, 30, 30}, {{0, 0}, {0, 0}, {0, 0}, {6, 1}}, {3, 10, 30, 37}},
      {{5, 3, 30, 30}, {{0, 0}, {2, 1}, {0, 1}, {0, 2}}, {5, 6, 31, 32}},
  };
  for (const auto& [shape, paddings, padded_shape] : cases) {
    const Tensor x = counting(shape);
    const Tensor y = pad(x, paddings);
    ASSERT_EQ(y.shape(), padded_shape);
    const Values all = values_of(y);
    EXPECT_EQ(interior(all, padded_shape, paddings), values_of(x));
    EXPECT_EQ(std::count(all.begin(), all.end(), 0), y.size() - x.size() + 1);
  }
}

TEST_P(Ops, PadsGradientIsTheInterior) {
  const Pairs paddings = {{0, 0}, {4, 3}, {1, 1}, {0, 2}};
  const Tensor dy = counting({5, 10, 32, 32});
  expect_tensor(pad_backward(counting({5, 3, 30, 30}), dy, paddings), float32, {5, 3, 30, 30},
                interior(values_of(dy), dy.shape(), paddings));
}

TEST_P(Ops, PadHasNumpysModes) {
  const Tensor x = row({1, 2, 3});
  EXPECT_EQ(values_of(pad(x, {{4, 1}}, "constant", 7)), (Values{7, 7, 7, 7, 1, 2, 3, 7}));
  EXPECT_EQ(values_of(pad(x, {{4, 1}}, "reflect")), (Values{1, 2, 3, 2, 1, 2, 3, 2}));
  EXPECT_EQ(values_of(pad(x, {{4, 1}}, "symmetric")), (Values{3, 3, 2, 1, 1, 2, 3, 3}));
  EXPECT_EQ(values_of(pad(x, {{4, 1}}, "edge")), (Values{1, 1, 1, 1, 1, 2, 3, 3}));
  EXPECT_EQ(values_of(pad(x, {{4, 1}}, "wrap")), (Values{3, 1, 2, 3, 1, 2, 3, 1}));
}

TEST_P(Ops, PadKeepsALargeIntegerExact) {
  const int64_t large = (int64_t{1} << 60) + 1;
  EXPECT_THAT(to_vector<int64_t>(pad(row({5}, int64), {{1, 0}}, "constant", large)),
              testing::ElementsAre(large, 5));
}

TEST_P(Ops, PadMirrorsOnlyAxesThatHaveElements) {
  const Tensor empty = tensor({}, {0, 2});
  EXPECT_EQ(pad(empty, {{0, 0}, {1, 1}}, "reflect").shape(), (Shape{0, 4}));
  EXPECT_THROW(pad(empty, {{1, 0}, {0, 0}}, "reflect"), ValueError);
}

TEST_P(Ops, ByteMovesAreRightOnSeveralThreads) {
  const Tensor x = counting({70000, 3}, int32);
  const Tensor bytes = sum(x, Ints{}, uint8);
  const Values padded = values_of(pad(bytes, {{0, 0}, {3, 3}}, "wrap"));
  const Values stacked = values_of(stack({bytes, bytes, bytes}, -1));
  Values expected_padded;
  Values expected_stacked;
  for (int i = 0; i < 70000 * 9; ++i) {
    expected_padded.push_back((i / 9 * 3 + i % 3) % 256);
    expected_stacked.push_back(i / 3 % 256);
  }
  EXPECT_TRUE(padded == expected_padded);
  EXPECT_TRUE(stacked == expected_stacked);
}

TEST_P(Ops, SumTakesOneAxisSeveralOrNone) {
  const Tensor x = counting({2, 3});
  expect_tensor(sum(x), float32, {}, {15});
  expect_tensor(sum(x, 1), float32, {2}, {3, 12});
  expect_tensor(sum(x, {0, 1}, std::nullopt, true), float32, {1, 1}, {15});
  expect_tensor(sum(x, {}), float32, {2, 3}, values_of(x));
}

TEST_P(Ops, SumDoesNotOverflowOrDriftInside) {
  expect_tensor(sum(row({60000, 60000, -60000}, float16)), float16, {}, {60000});
  expect_tensor(sum(row(Values(300, 255), uint8)), uint64, {}, {76500});
  const int64_t count = 40'000'000;  // A running float32 total would stop at 2^24.
  EXPECT_EQ(values_of(sum(views::broadcast_to(row({1}), {count}))), Values{count});
  EXPECT_EQ(values_of(sum(views::broadcast_to(row({1, 1}), {count, 2}), 0)), Values(2, count));
}

TEST_P(Ops, SwiglusGradientKeepsItsSignFarOut) {
  const auto [gate, value] = swiglu_backward(row({-100, 100}), row({1, 1}), row({1, 1}));
  EXPECT_THAT(values_of(gate), testing::ElementsAre(DoubleNear(-3.68e-42, 2e-43), 1));
  EXPECT_THAT(values_of(value), Pointwise(DoubleNear(2e-43), Values{-3.72e-42, 100}));
}

TEST_P(Ops, GradientsTakeTheirInputsShapesAndDTypes) {
  const auto [wide, narrow] =
      add_backward(counting({2, 3}), row({0, 0, 0}, float16), counting({2, 3}));
  expect_tensor(wide, float32, {2, 3}, {0, 1, 2, 3, 4, 5});
  expect_tensor(narrow, float16, {3}, {3, 5, 7});
  const auto [of_float, of_integer] = add_backward(row({1}), row({1}, int32), row({4}));
  expect_tensor(of_float, float32, {1}, {4});
  EXPECT_FALSE(of_integer.defined());
  add_backward_into(of_float, of_integer, row({1}), row({1}, int32), row({5}));
  expect_tensor(of_float, float32, {1}, {5});
}

}  // namespace
}  // namespace opforge
