#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

#include "matrix/matrix.h"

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
  struct Counts {
    int passed = 0;
    int failed = 0;
    int skipped = 0;
  };
  struct Line {
    std::string op;
    std::string dtype;
    std::map<std::string, Counts> backends;
  };

  static std::string cell(const Counts& counts);

  std::vector<Line> lines_;
  std::map<std::string, std::string> skip_reasons_;  // By backend.
};

}  // namespace opforge::matrix
