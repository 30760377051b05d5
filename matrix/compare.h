#pragma once

#include <string>

#include "matrix/cases.h"

namespace opforge::matrix {

// Describes the first element of `bytes` that is out of its bounds; empty if there is none.
std::string first_wrong_element(const std::string& bytes, const OutputData& expected);

}  // namespace opforge::matrix
