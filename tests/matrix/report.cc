#include "matrix/report.h"

#include <iomanip>
#include <iostream>

#include "opforge/core/text.h"
#include "opforge/device/gpu.h"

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
  if (lines_.empty() || lines_.back().op != row->op->name || lines_.back().dtype != row->dtype) {
    lines_.push_back({row->op->name, row->dtype, {}});
  }
  Counts& counts = lines_.back().backends[row->backend];
  ++(result.Failed() ? counts.failed : result.Skipped() ? counts.skipped : counts.passed);
  if (result.Skipped()) skip_reasons_[row->backend] = result.GetTestPartResult(0).message();
}

std::string Report::cell(const Counts& counts) {
  std::vector<std::string> parts;
  if (counts.failed > 0) parts.push_back(text(counts.failed, " FAILED"));
  if (counts.passed > 0) parts.push_back(text(counts.passed, " passed"));
  if (counts.skipped > 0) parts.push_back(text(counts.skipped, " skipped"));
  return parts.empty() ? "-" : comma_separated(parts);
}

void Report::OnTestProgramEnd(const testing::UnitTest& tests) {
  const auto print_line = [](const std::string& op, const std::string& dtype, auto cell_of) {
    std::cout << std::left << std::setw(24) << op + ' ' << std::setw(16) << dtype + ' ';
    for (const char* backend : kBackends) std::cout << std::setw(12) << cell_of(backend) + ' ';
    std::cout << '\n';
  };
  std::cout << "\nLayouts that passed, failed and were skipped:\n";
  print_line("op", "dtype", [](const char* backend) { return std::string(backend); });
  for (Line& line : lines_) {
    print_line(line.op, line.dtype,
               [&](const char* backend) { return cell(line.backends[backend]); });
  }
  for (const auto& [backend, reason] : skip_reasons_) {
    std::cout << backend << " was skipped: " << reason << '\n';
  }
  if (cuda_device_count() > 0) std::cout << "cuda ran on: " << Gpu::get(0).name() << '\n';
  std::cout << "matrix: " << tests.successful_test_count() << " passed, "
            << tests.failed_test_count() << " failed, " << tests.skipped_test_count() << " skipped"
            << std::endl;
}

}  // namespace opforge::matrix
