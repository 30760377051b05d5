#include "matrix/table.h"

#include <iomanip>
#include <sstream>

#include "opforge/core/text.h"
#include "opforge/device/gpu.h"

namespace opforge::matrix {
namespace {

std::string cell(std::span<const int> counts) {
  constexpr const char* kWords[] = {" FAILED", " passed", " skipped"};
  std::vector<std::string> parts;
  for (size_t verdict = 0; verdict < counts.size(); ++verdict) {
    if (counts[verdict] > 0) parts.push_back(text(counts[verdict], kWords[verdict]));
  }
  return parts.empty() ? "-" : comma_separated(parts);
}

template <class CellOf>
std::string line_of(const std::string& op, const std::string& dtype, CellOf cell_of) {
  std::ostringstream out;
  out << std::left << std::setw(24) << op + ' ' << std::setw(16) << dtype + ' ';
  for (const char* backend : kBackends) out << std::setw(12) << cell_of(backend) + ' ';
  const std::string padded = out.str();
  return padded.substr(0, padded.find_last_not_of(' ') + 1) + '\n';
}

}  // namespace

void Table::add(const Row& row, Verdict verdict, const std::string& reason) {
  if (lines_.empty() || lines_.back().op != row.op->name || lines_.back().dtype != row.dtype) {
    lines_.push_back({row.op->name, row.dtype, {}});
  }
  ++lines_.back().backends[row.backend][verdict];
  ++totals_[verdict];
  if (verdict == kSkipped) skip_reasons_[row.backend] = reason;
}

std::string Table::heading() {
  return line_of("op", "dtype", [](const char* backend) { return std::string(backend); });
}

std::string Table::take_lines() {
  std::string lines;
  for (Line& line : std::exchange(lines_, {})) {
    lines += line_of(line.op, line.dtype,
                     [&](const char* backend) { return cell(line.backends[backend]); });
  }
  return lines;
}

std::string Table::totals() const {
  std::string lines;
  for (const auto& [backend, reason] : skip_reasons_)
    lines += text(backend, " was skipped: ", reason, "\n");
  if (cuda_device_count() > 0) lines += text("cuda ran on: ", Gpu::get(0).name(), "\n");
  return text(lines, "matrix: ", totals_[kPassed], " passed, ", totals_[kFailed], " failed, ",
              totals_[kSkipped], " skipped\n");
}

}  // namespace opforge::matrix
