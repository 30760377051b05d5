// What every call gets from the dispatcher: errors, promotion, and care for the outputs.
#include "support.h"

namespace opforge {
namespace {

using testing::HasSubstr;

ON_EACH_DEVICE(Dispatch);

TEST_P(Dispatch, AFalseConditionNamesTheOpAndTheValues) {
  EXPECT_EQ(message_of<ValueError>([&] {
              pad(counting({3, 3}), {{0, 0}, {-1, -2}});
            }),
            "pad: requires all(before >= 0 and after >= 0 for before, after in paddings), "
            "but before = -1, after = -2, paddings = [(0, 0), (-1, -2)]");
  EXPECT_EQ(
      message_of<ValueError>([&] {
        pad(counting({3}), {{0, 0}, {1, 0}});
      }),
      "pad: requires len(paddings) == x.ndim, but paddings = [(0, 0), (1, 0)], x = float32(3,)");
  EXPECT_THAT(message_of<ValueError>([&] {
                pad(counting({1, 3, 3}), {{0, 0}, {1, 0}});
              }),
              HasSubstr("x = float32(1, 3, 3)"));
  EXPECT_EQ(message_of<ValueError>([&] {
              stack({counting({2}), counting({3})});
            }),
            "stack: requires all(x.shape == xs[0].shape for x in xs), "
            "but x = float32(3,), xs = [float32(2,), float32(3,)]");
  EXPECT_EQ(
      message_of<ValueError>([&] { dropout_grad(counting({2}), counting({3})); }),
      "dropout_grad: requires mask.shape == dy.shape, but mask = float32(3,), dy = float32(2,)");
  EXPECT_EQ(message_of<ValueError>([&] { dropout_grad(row({1}), row({1}), NAN); }),
            "dropout_grad: requires 0 < keep_prob <= 1, but keep_prob = nan");
}

TEST_P(Dispatch, OtherMistakesNameThemToo) {
  const Tensor x = counting({2});
  EXPECT_EQ(message_of<ValueError>([&] { add(x, counting({3})); }),
            "add: shapes (2,) and (3,) do not broadcast");
  EXPECT_EQ(message_of<ValueError>([&] { sum(x, 1); }), "sum: axis 1 is out of range for 1 axis");
  EXPECT_EQ(message_of<ValueError>([&] {
              pad(x, {{1, 1}}, "mirror");
            }),
            "pad: mode is 'mirror'; it must be one of constant, reflect, symmetric, edge, wrap");
  EXPECT_EQ(message_of<TypeError>([&] { float_status(row({1}, int32)); }),
            "float_status: the dtype of x is int32; it must be a float");
  EXPECT_EQ(message_of<TypeError>([&] { dropout_grad(x, counting({2}, float16)); }),
            "dropout_grad: the dtype of mask is float16; it must be that of dy or bool");
  EXPECT_EQ(message_of<ValueError>([&] { isnan(Tensor()); }), "isnan: x is an undefined tensor");
  EXPECT_THAT(message_of<ValueError>([&] { isnan(Tensor::shape_only({2}, float32)); }),
              HasSubstr("x is only a shape"));
  EXPECT_EQ(message_of<ValueError>([&] { sum_backward(x, x); }),
            "sum_backward: grad_y must have the shape (), not (2,)");
  EXPECT_THROW(sum_backward(row({1}, int32), tensor({1}, {})), TypeError);
}

TEST_P(Dispatch, TheGenericCallChecksItsArguments) {
  const Tensor x = counting({2});
  const Input inputs[] = {one(x)};
  EXPECT_EQ(message_of<TypeError>([&] { call(descriptors::add, inputs, {}); }),
            "add: takes 2 inputs and 0 attributes, not 1 and 0");
  const Attr attrs[] = {Scalar(0.5)};
  EXPECT_EQ(message_of<TypeError>([&] { call(descriptors::unstack, inputs, attrs); }),
            "unstack: axis must be an integer, not 0.5");
}

TEST_P(Dispatch, SizesPastTheLimitsAreRefusedBeforeAllocating) {
  const Tensor x = counting({2});
  const int64_t huge = int64_t{1} << 62;
  EXPECT_THAT(message_of<ValueError>([&] {
                pad(x, {{huge, huge}});
              }),
              HasSubstr("overflows 64 bits"));
  EXPECT_THAT(message_of<ValueError>([&] { pad(x, {{huge, 0}}); }), HasSubstr("too many elements"));
  EXPECT_THROW(pad(x, {{INT64_MIN, 0}}), ValueError);
  EXPECT_THAT(message_of<ValueError>([&] { stack({counting(Shape(kMaxRank, 1))}); }),
              HasSubstr("the limit is 12"));
}

TEST_P(Dispatch, InputsArePromotedBeforeTheyAreComputed) {
  expect_tensor(add(row({-100}, int8), row({250}, uint8)), int16, {1}, {150});
  expect_tensor(add(row({1}, bool_), row({2}, int32)), int32, {1}, {3});
  expect_tensor(add(row({1024}, bfloat16), row({0.25}, float16)), float32, {1}, {1024.25});
  // 2049 becomes 2048 in float16, and 2048 + 1 is a tie that stays there.
  expect_tensor(add(row({2049}, int32), row({1}, float16)), float16, {1}, {2048});
}

TEST_P(Dispatch, AnOutputThatOverlapsAnInputGetsTheRightValues) {
  for (const int64_t n : {2, 100}) {
    const Tensor x = counting({n, n});
    add_into(x, x, views::permute(x, {1, 0}));
    Values expected;
    for (int64_t i = 0; i < n; ++i) {
      for (int64_t j = 0; j < n; ++j) expected.push_back(static_cast<double>((i + j) * (n + 1)));
    }
    EXPECT_EQ(values_of(x), expected);
  }
  const Tensor x = counting({6});
  pad_into(x, views::slice(x, 0, 0, 4), {{2, 0}}, "edge");
  EXPECT_EQ(values_of(x), (Values{0, 0, 0, 1, 2, 3}));
  const Tensor square = counting({2, 2});
  unstack_into(unstack(square, 0), square, 1);
  EXPECT_EQ(values_of(square), (Values{0, 2, 1, 3}));
  const Tensor line = counting({200});
  const Tensor head = views::slice(line, 0, 0, -1);
  add_into(views::slice(line, 0, 1, 200), head, head);
  EXPECT_EQ(values_of(line)[199], 396);
}

TEST_P(Dispatch, AnUnfitOutputIsRefusedAndUntouched) {
  const Tensor x = counting({2});
  const Tensor memory = row({7, 7, 7});
  const Tensor read_only =
      Tensor::borrow(memory.data(), float32, {2}, {1}, {.device = device(), .read_only = true});
  EXPECT_EQ(message_of<ValueError>([&] { add_into(read_only, x, x); }),
            "add: the output y is read-only");
  EXPECT_THAT(message_of<ValueError>([&] { add_into(memory.as_strided({2}, {0}), x, x); }),
              HasSubstr("share memory"));
  EXPECT_EQ(message_of<ValueError>([&] { add_into(memory, x, x); }),
            "add: the output y must have the shape (2,), not (3,)");
  const Tensor fits = memory.as_strided({2}, {1});
  EXPECT_EQ(message_of<TypeError>([&] { isnan_into(fits, x); }),
            "isnan: the output y must be bool, not float32");
  EXPECT_THROW(add_backward_into(fits, memory, x, x, x), ValueError);
  EXPECT_THAT(message_of<ValueError>([&] { add_backward_into(fits, fits, x, x, x); }),
              HasSubstr("two outputs"));
  EXPECT_EQ(values_of(memory), Values(3, 7));
}

TEST_P(Dispatch, AWriteChangesTheVersion) {
  const Tensor x = counting({2});
  const uint64_t before = x.storage()->version();
  add(x, x);
  EXPECT_EQ(x.storage()->version(), before);
  add_into(x, x, x);
  EXPECT_NE(x.storage()->version(), before);
}

TEST_P(Dispatch, AMapKeepsTheAxisOrderThatItsInputsShare) {
  const Tensor channels_last = views::permute(counting({2, 4, 5, 3}), {0, 3, 1, 2});
  EXPECT_EQ(add(channels_last, counting({3, 1, 1})).strides(), channels_last.strides());
  EXPECT_TRUE(add(channels_last, counting({2, 3, 4, 5})).is_contiguous());
  EXPECT_TRUE(sum(channels_last, 0).is_contiguous());
}

TEST_P(Dispatch, LentBoolsMayHoldAnyByte) {
  const Tensor bytes = row({0, 2, 255}, uint8);
  const Tensor mask = Tensor::borrow(bytes.data(), bool_, {3}, {1}, {.device = device()});
  EXPECT_EQ(values_of(dropout_grad(row({1, 1, 1}), mask, 1)), (Values{0, 1, 1}));
  EXPECT_EQ(values_of(sum(mask)), Values{2});
}

TEST(Inference, AConditionOnAnUnknownDimensionWaitsForTheData) {
  const Tensor dy = Tensor::shape_only({kUnknown, 3}, float16);
  const Attr attrs[] = {Scalar(0.5)};
  const auto with_mask = [&](const Shape& shape) {
    const Tensor mask = Tensor::shape_only(shape, bool_);
    const Input inputs[] = {one(dy), one(mask)};
    return infer(descriptors::dropout_grad, inputs, attrs)[0][0];
  };
  EXPECT_EQ(to_string(with_mask({5, 3})), "float16(None, 3)");
  EXPECT_THROW(with_mask({5, 4}), ValueError);
}

}  // namespace
}  // namespace opforge
