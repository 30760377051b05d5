#include <nanobind/stl/string.h>

#include "opforge/device/cuda_libraries.h"
#include "opforge/device/gpu.h"
#include "opforge/device/isa.h"
#include "opforge/device/memory.h"
#include "opforge/device/threads.h"
#include "parts.h"

namespace opforge::python {
namespace {

void bind_settings(nb::module_& module) {
  module.def("num_threads", num_threads, "The most threads that one CPU op uses.");
  module.def("set_num_threads", set_num_threads, nb::arg("count"),
             "Sets the most threads that one CPU op uses. 0 returns to the default.");
  module.def(
      "instruction_set", [] { return to_string(current_isa()); },
      "The instruction set that CPU kernels use.");
  module.def(
      "release_cached_memory",
      [](nb::handle device) { release_cached_memory(to_device_value(device)); },
      nb::arg("device") = "cpu", "Gives the memory that is kept for reuse back to the system.");
}

void set_helpers(const nb::kwargs& given) {
  const auto kept = [&](const char* name) { return nb::object(given[name]).release(); };
  helpers = {kept("as_tensor"),    kept("get_items"),         kept("set_items"),
             kept("set_view"),     kept("overwrite"),         kept("built_in_derivatives"),
             kept("unknown_size"), kept("unknown_size_error")};
}

void bind_gpus(nb::module_& module) {
  module.def("cuda_device_count", cuda_device_count, "How many GPUs this process can use.");
  module.def("gpu_name", [](int index) { return Gpu::get(index).name(); });
  module.def("compute_capability", [](int index) { return Gpu::get(index).compute_capability(); });
  module.def("prefer_cuda_libraries_in", []([[maybe_unused]] const nb::bytes& folder) {
    if constexpr (OPFORGE_WITH_CUDA) prefer_cuda_libraries_in(folder.c_str());
  });
}

}  // namespace
}  // namespace opforge::python

NB_MODULE(_core, module) {
  namespace python = opforge::python;
  nanobind::set_leak_warnings(false);  // Dtypes, and a program's global tensors, live to the end.
  python::bind_gil();
  module.def("set_helpers", python::set_helpers);
  python::bind_errors(module);
  python::bind_dtypes_and_devices(module);
  python::bind_tensor(module);
  python::bind_catalogues(module);
  python::bind_plugins(module);
  python::bind_untyped_calls(module);
  python::bind_dlpack(module);
  python::bind_torch(module);
  python::bind_streams(module);
  python::bind_gpus(module);
  python::bind_transforms(module);
  python::bind_settings(module);
}
