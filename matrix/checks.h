// Runs one case. Each function describes the first fault that it finds, and is empty without one.
#pragma once

#include <string>

#include "matrix/cases.h"

namespace opforge::matrix {

std::string check_values(const Op& op, const Case& test, const std::string& layout, Device device);
std::string check_unwritable(const Op& op, const Case& test, Device device);
std::string check_threads(const Op& op, const Case& test, Device device);
std::string check_refusal(const Op& op, const Case& test, Device device);
std::string check_inference(const Op& op, const Case& test, Device device);

}  // namespace opforge::matrix
