#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "opforge/opforge.h"

namespace opforge {

// NOLINTBEGIN(readability-identifier-naming): GoogleTest's hooks.
inline void PrintTo(DType dtype, std::ostream* out) { *out << to_string(dtype); }
inline void PrintTo(Device device, std::ostream* out) { *out << to_string(device); }
inline void PrintTo(const Ints& values, std::ostream* out) { *out << to_string(values); }
// NOLINTEND(readability-identifier-naming)

using Values = std::vector<double>;

inline constexpr Device kGpu = Device::cuda();

class OnGpu : public testing::Test {
  void SetUp() override {
    if (cuda_device_count() == 0) GTEST_SKIP() << "no GPU";
  }
};

// Runs on the CPU and on CUDA; without a GPU the latter is skipped.
class OnEachDevice : public testing::TestWithParam<Device> {
 protected:
  void SetUp() override {
    if (device().is_cuda() && cuda_device_count() == 0) GTEST_SKIP() << "no GPU";
  }

  static Device device() { return GetParam(); }

  static Tensor tensor(const Values& values, const Shape& shape, DType dtype = float32) {
    return from_values(values, shape, dtype, device());
  }

  static Tensor row(const Values& values, DType dtype = float32) {
    return tensor(values, {std::ssize(values)}, dtype);
  }

  // 0, 1, 2 and so on, in row-major order.
  static Tensor counting(const Shape& shape, DType dtype = float32) {
    Values values(element_count(shape));
    std::iota(values.begin(), values.end(), 0);
    return tensor(values, shape, dtype);
  }
};

inline std::string device_name(const testing::TestParamInfo<Device>& test) {
  return test.param.is_cuda() ? "cuda" : "cpu";
}

// NOLINTBEGIN(bugprone-macro-parentheses): it names a class.
#define ON_EACH_DEVICE(Suite)           \
  class Suite : public OnEachDevice {}; \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Values(Device::cpu(), Device::cuda()), device_name)
// NOLINTEND(bugprone-macro-parentheses)

inline Values values_of(const Tensor& tensor) { return to_vector<double>(tensor); }

// Exact, and NaN equals NaN.
inline void expect_tensor(const Tensor& got, DType dtype, const Shape& shape,
                          const Values& values) {
  EXPECT_EQ(got.dtype(), dtype);
  EXPECT_EQ(got.shape(), shape);
  EXPECT_THAT(values_of(got), testing::Pointwise(testing::NanSensitiveDoubleNear(0), values));
}

// The message of the Exception that `action` must throw.
template <class Exception, class Action>
std::string message_of(Action action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

}  // namespace opforge
