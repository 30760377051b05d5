// Catalogues and their ops' descriptors, as Python sees them.
#pragma once

#include <vector>

#include "objects.h"
#include "opforge/core/op.h"

namespace opforge::python {

struct Descriptor {
  const Op& op;
  const Catalogue& catalogue;
};

// The built-in catalogue's, then those of the loaded ones, the latest first.
const std::vector<const DTypeInfo*>& known_dtypes();
void add_known_dtypes(std::span<const DTypeInfo* const> added);

// The op as a built-in function, which lives as long as the program.
nb::object function_of(const Op& op, const nb::str& module_name);

}  // namespace opforge::python
