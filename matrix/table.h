// The verdicts on a matrix's rows, as text.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "matrix/rows.h"

namespace opforge::matrix {

// It has a line for each op and dtype, and a column for each backend.
class Table {
 public:
  enum Verdict : uint8_t { kFailed, kPassed, kSkipped };

  // The rows of one line come one after the other. `reason` is that for a skip.
  void add(const Row& row, Verdict verdict, const std::string& reason = "");

  static std::string heading();
  // Those that no earlier call has given.
  std::string take_lines();
  std::string totals() const;

  bool has_passed() const { return totals_[kFailed] == 0 && totals_[kPassed] > 0; }

 private:
  using Counts = std::array<int, 3>;  // By verdict.
  struct Line {
    std::string op;
    std::string dtype;
    std::map<std::string, Counts> backends;
  };

  std::vector<Line> lines_;
  Counts totals_ = {};
  std::map<std::string, std::string> skip_reasons_;  // By backend.
};

}  // namespace opforge::matrix
