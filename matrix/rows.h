// Runs one row of the matrix. GoogleTest and `opforge test` both come through here.
#pragma once

#include <string>
#include <vector>

#include "matrix/cases.h"

namespace opforge::matrix {

inline constexpr const char* kBackends[] = {"baseline", "avx2", "avx512", "cuda"};

struct Row {
  const Op* op;
  std::string dtype;
  std::string backend;
  std::string layout;
};

std::string to_string(const Row& row);

// Selects the backend, or says why this machine cannot run it.
std::string select_backend(const std::string& backend);

// Runs those of the cases that have the row's layout, on the selected backend. Empty if all pass.
std::string first_fault(const Row& row, const std::vector<Case>& cases);

}  // namespace opforge::matrix
