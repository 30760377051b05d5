#include "matrix/matrix.h"

#include "matrix/checks.h"
#include "matrix/report.h"
#include "opforge/kernels/cpu/traffic.h"
#include "opforge/runtime.h"

namespace opforge::matrix {
namespace {

// Selects the backend, or says why this machine cannot run it.
std::string select_backend(const std::string& backend) {
  try {
    if (backend == "cuda") Gpu::get(0);
    for (const Isa isa : kAllIsas) {
      if (to_string(isa) == backend) set_isa(isa);
    }
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

// The paths for memory-sized tensors are forced on these small ones.
std::vector<cpu::Traffic> traffics_for(const Row& row) {
  if (row.backend == "cuda" || (row.layout != "contiguous" && row.layout != "misaligned")) {
    return {cpu::Traffic::kCached};
  }
  return {cpu::Traffic::kCached, cpu::Traffic::kPrefetch, cpu::Traffic::kStream};
}

std::string check(const Row& row, const Case& test) {
  const Device device = row.backend == "cuda" ? Device::cuda() : Device::cpu();
  try {
    if (row.layout == "refused") return check_refusal(*row.op, test, device);
    if (row.layout == "inferred") return check_inference(*row.op, test, device);
    for (const cpu::Traffic traffic : traffics_for(row)) {
      cpu::force_traffic(traffic);
      std::string fault = check_values(*row.op, test, row.layout, device);
      if (!fault.empty()) return fault;
    }
  } catch (const Error& error) {
    return text("it threw: ", error.what());
  }
  return {};
}

}  // namespace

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
  *out << row.op->name << ", " << row.dtype << ", " << row.backend << ", " << row.layout;
}

TEST_P(Matrix, Row) {
  const Row& row = GetParam();
  Report::begin(row);
  if (const std::string reason = select_backend(row.backend); !reason.empty()) {
    GTEST_SKIP() << reason;
  }
  int ran = 0;
  for (const Case& test : cases_of(*row.op, row.dtype)) {
    if (std::find(test.layouts.begin(), test.layouts.end(), row.layout) == test.layouts.end()) {
      continue;
    }
    ++ran;
    const std::string fault = check(row, test);
    if (!fault.empty()) {
      FAIL() << testing::PrintToString(row) << "\n  case: " << test.name << "\n  " << fault;
    }
  }
  EXPECT_GT(ran, 0) << testing::PrintToString(row) << " has no cases";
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
