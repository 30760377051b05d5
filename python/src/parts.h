// The parts of the module opforge._core. _core.pyi describes what they define.
#pragma once

#include <vector>

#include "objects.h"

namespace opforge::python {

void bind_gil();
void bind_errors(nb::module_& module);
void bind_dtypes_and_devices(nb::module_& module);
void bind_tensor(nb::module_& module);
void bind_sharing(nb::module_& module);
void bind_catalogues(nb::module_& module);
void bind_plugins(nb::module_& module);
void bind_untyped_calls(nb::module_& module);
void bind_dlpack(nb::module_& module);
void bind_torch(nb::module_& module);
void bind_streams(nb::module_& module);
void bind_transforms(nb::module_& module);

// For the Tensor class.
std::vector<PyType_Slot> operator_slots();
std::vector<PyType_Slot> indexing_slots();

}  // namespace opforge::python
