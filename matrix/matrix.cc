#include "matrix/matrix.h"

#include "matrix/report.h"
#include "opforge/runtime.h"

namespace opforge::matrix {

testing::internal::ParamGenerator<Row> rows(const Op& op, const std::vector<DTypeLayouts>& dtypes) {
  std::vector<Row> result;
  for (const auto& [dtype, layouts] : dtypes) {
    for (const char* backend : kBackends) {
      for (const char* layout : layouts) result.push_back({&op, dtype, backend, layout});
    }
  }
  return testing::ValuesIn(result);
}

std::string row_name(const testing::TestParamInfo<Row>& info) {
  return text(info.param.dtype, "_", info.param.backend, "_", info.param.layout);
}

void PrintTo(const Row& row, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << to_string(row);
}

TEST_P(Matrix, Row) {
  const Row& row = GetParam();
  Report::begin(row);
  if (const std::string reason = select_backend(row.backend); !reason.empty()) {
    GTEST_SKIP() << reason;
  }
  const std::string fault = first_fault(row, cases_of(source(), *row.op, row.dtype));
  if (!fault.empty()) FAIL() << fault;
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Matrix);  // A catalogue may hold only dtypes.

}  // namespace opforge::matrix

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  try {
    opforge::best_isa();
  } catch (const opforge::Error& error) {  // A mistyped cap must fail, not skip every CPU row.
    std::cerr << error.what() << '\n';
    return 1;
  }
  opforge::set_num_threads(std::max(opforge::num_threads(), 2));  // Or no case would be threaded.
  testing::TestEventListeners& listeners = testing::UnitTest::GetInstance()->listeners();
  delete listeners.Release(listeners.default_result_printer());
  listeners.Append(new opforge::matrix::Report);
  return RUN_ALL_TESTS();
}
