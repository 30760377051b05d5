// The generated test matrix: op x dtype x backend x layout.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "matrix/rows.h"

namespace opforge::matrix {

// Defined by the generated suites.
const Source& source();

class Matrix : public testing::TestWithParam<Row> {};

struct DTypeLayouts {
  const char* dtype;
  std::vector<const char*> layouts;
};

testing::internal::ParamGenerator<Row> rows(const Op& op, const std::vector<DTypeLayouts>& dtypes);
std::string row_name(const testing::TestParamInfo<Row>& info);

// How GoogleTest shows a row.
void PrintTo(const Row& row, std::ostream* out);  // NOLINT(readability-identifier-naming)

}  // namespace opforge::matrix
