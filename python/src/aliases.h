// Memory that crosses between libraries may come to have several storages, one for each import.
#pragma once

#include "opforge/core/tensor.h"

namespace opforge::python {

// For a tensor that crosses, with the GIL held. From then on its storage shares its guards with
// all others that have crossed at the same addresses.
void watch_aliases(const Tensor& x);

}  // namespace opforge::python
