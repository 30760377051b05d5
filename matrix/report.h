#pragma once

#include <gtest/gtest.h>

#include "matrix/table.h"

namespace opforge::matrix {

// Replaces GoogleTest's printer, which would spend thousands of lines on rows that pass or skip.
// Shows each failure with the filter that reruns it, and ends with a table.
class Report : public testing::EmptyTestEventListener {
 public:
  // A running test says which row it is.
  static void begin(const Row& row);

  void OnTestEnd(const testing::TestInfo& test) override;
  void OnTestProgramEnd(const testing::UnitTest& tests) override;

 private:
  Table table_;
};

}  // namespace opforge::matrix
