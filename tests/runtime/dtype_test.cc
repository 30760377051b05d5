#include "support.h"

namespace opforge {
namespace {

TEST(Promotion, FollowsTheArrayApiAndTheRulesBeyondIt) {
  const DType table[][3] = {
      {int8, int32, int32},
      {uint8, uint16, uint16},
      {int8, uint8, int16},
      {int16, uint8, int16},
      {int8, uint16, int32},
      {int32, uint32, int64},
      {int64, uint32, int64},
      {int8, uint64, float64},
      {bool_, uint8, uint8},
      {bool_, int8, int8},
      {bool_, float16, float16},
      {int64, float16, float16},
      {float32, float64, float64},
      {float16, bfloat16, float32},
      {float16, float32, float32},
      {float8_e4m3fn, float16, float16},
      {float8_e4m3fn, bfloat16, bfloat16},
  };
  for (const auto& [a, b, expected] : table) {
    EXPECT_EQ(result_type(a, b), expected) << text(a, " with ", b);
    EXPECT_EQ(result_type(b, a), expected) << text(b, " with ", a);
  }
}

TEST(Finfo, KnowsTheNarrowFloats) {
  EXPECT_EQ(finfo(float16).max, 65504);
  EXPECT_EQ(finfo(float16).smallest_normal, 0x1p-14);
  EXPECT_EQ(finfo(bfloat16).eps, 0x1p-7);
  EXPECT_EQ(finfo(float8_e4m3fn).max, 448);
  EXPECT_THROW(finfo(int8), TypeError);
}

struct Narrow {
  DType dtype;
  int mantissa;
  int bias;
  int largest_code;

  // By the definition of a float, for a code without its sign.
  double value(int code) const {
    const int exponent = code >> mantissa;
    const int fraction = code & ((1 << mantissa) - 1);
    return std::ldexp(fraction + (exponent > 0 ? 1 << mantissa : 0),
                      std::max(exponent, 1) - bias - mantissa);
  }
};

class Conversion : public OnEachDevice {
 protected:
  // On the CPU, for each instruction set.
  static void expect_converted(const Values& values, DType from, DType to, const Values& expected) {
    for (const Isa isa : kAllIsas) {
      if (isa > best_isa()) continue;
      set_isa(isa);
      const Tensor result = allocate({std::ssize(values)}, to, device());
      copy_into(result, row(values, from));
      const Values got = values_of(result);
      const auto same = [](double a, double b) {
        return bits(a) == bits(b) || (std::isnan(a) && std::isnan(b));
      };
      const auto i =
          std::mismatch(got.begin(), got.end(), expected.begin(), same).first - got.begin();
      ASSERT_EQ(i, std::ssize(got)) << text(values[i], " from ", from, " to ", to, " on ", isa,
                                            " is ", got[i], ", not ", expected[i]);
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, Conversion, testing::Values(Device::cpu(), Device::cuda()), device_name);

TEST_P(Conversion, EveryNarrowValueAndEveryTieRoundsToNearestEven) {
  for (const Narrow& format : {Narrow{float16, 10, 15, 0x7bff}, Narrow{bfloat16, 7, 127, 0x7f7f},
                               Narrow{float8_e4m3fn, 3, 7, 0x7e}}) {
    for (const DType from : {float32, float64}) {
      Values values;
      Values expected;
      for (int code = 0; code < format.largest_code; ++code) {
        const double low = format.value(code);
        const double high = format.value(code + 1);
        const double tie = (low + high) / 2;
        // In float64 the nudge is one that float32 would lose, which shows a double rounding.
        const double nudge = (high - low) * (from == float32 ? 0x1p-12 : 0x1p-35);
        const double sign = code % 3 == 0 ? -1 : 1;
        values.insert(values.end(),
                      {sign * low, sign * (tie - nudge), sign * tie, sign * (tie + nudge)});
        expected.insert(expected.end(),
                        {sign * low, sign * low, sign * (code % 2 == 0 ? low : high), sign * high});
      }
      expect_converted(values, from, format.dtype, expected);
    }
  }
}

TEST_P(Conversion, OverflowFollowsTheDType) {
  const Values values = {65519, 65520, -1e30, INFINITY, NAN};
  expect_converted(values, float32, float16, {65504, INFINITY, -INFINITY, INFINITY, NAN});
  expect_converted(values, float32, float8_e4m3fn, {448, 448, -448, 448, NAN});
}

TEST_P(Conversion, FloatsSaturateAndIntegersWrap) {
  const Values values = {-5.9, 300.9, NAN, 3e9, -INFINITY};
  expect_converted(values, float32, uint8, {0, 255, 0, 255, 0});
  expect_converted(values, float32, int8, {-5, 127, 0, 127, -128});
  expect_converted(values, float64, int32, {-5, 300, 0, INT32_MAX, INT32_MIN});
  expect_converted(values, float64, uint64, {0, 300, 0, 3e9, 0});
  expect_converted(values, float32, bool_, {1, 1, 1, 1, 1});
  expect_converted({-1, 300}, int32, uint8, {255, 44});
}

TEST_P(Conversion, ALongIntegerIsRoundedOnce) {
  const int64_t just_above_a_tie = (int64_t{1} << 60) + (int64_t{1} << 52) + 1;
  const Tensor result = allocate({2}, bfloat16, device());
  copy_into(result,
            from_values<int64_t>({just_above_a_tie, -just_above_a_tie}, {2}, int64, device()));
  EXPECT_EQ(values_of(result), (Values{0x1.02p60, -0x1.02p60}));
}

}  // namespace
}  // namespace opforge
