#include "matrix/report.h"

#include <iostream>
#include <utility>

namespace opforge::matrix {
namespace {

const Row* running_row = nullptr;

void print_failure(const testing::TestInfo& test) {
  const testing::TestResult& result = *test.result();
  std::cout << "FAILED ";
  for (int i = 0; i < result.total_part_count(); ++i) {
    const std::string message = result.GetTestPartResult(i).message();
    std::cout << message.substr(message.starts_with("Failed\n") ? message.find('\n') + 1 : 0)
              << '\n';
  }
  std::cout << "  rerun with --gtest_filter=" << test.test_suite_name() << '.' << test.name()
            << std::endl;
}

}  // namespace

void Report::begin(const Row& row) { running_row = &row; }

void Report::OnTestEnd(const testing::TestInfo& test) {
  const testing::TestResult& result = *test.result();
  if (result.Failed()) print_failure(test);
  const Row* row = std::exchange(running_row, nullptr);
  if (row == nullptr) return;
  if (result.Skipped() && !result.Failed())
    return table_.add(*row, Table::kSkipped, result.GetTestPartResult(0).message());
  table_.add(*row, result.Failed() ? Table::kFailed : Table::kPassed);
}

void Report::OnTestProgramEnd(const testing::UnitTest& /*tests*/) {
  std::cout << "\nLayouts that passed, failed and were skipped:\n"
            << Table::heading() << table_.take_lines() << table_.totals() << std::flush;
}

}  // namespace opforge::matrix
