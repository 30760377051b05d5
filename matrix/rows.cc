#include "matrix/rows.h"

#include "matrix/checks.h"
#include "opforge/kernels/cpu/traffic.h"
#include "opforge/runtime.h"

namespace opforge::matrix {
namespace {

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
    if (row.layout == "unwritable") return check_unwritable(*row.op, test, device);
    if (row.layout == "threads") return check_threads(*row.op, test, device);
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

std::string to_string(const Row& row) {
  return text(row.op->name, ", ", row.dtype, ", ", row.backend, ", ", row.layout);
}

std::string first_fault(const Row& row, const std::vector<Case>& cases) {
  int ran = 0;
  for (const Case& test : cases) {
    if (std::count(test.layouts.begin(), test.layouts.end(), row.layout) == 0) continue;
    ++ran;
    const std::string fault = check(row, test);
    cpu::force_traffic(std::nullopt);
    if (!fault.empty()) return text(to_string(row), "\n  case: ", test.name, "\n  ", fault);
  }
  return ran > 0 ? "" : text(to_string(row), " has no cases");
}

}  // namespace opforge::matrix
