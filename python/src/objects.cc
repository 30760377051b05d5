#include <nanobind/stl/string.h>

#include <charconv>
#include <unordered_map>

#include "parts.h"

namespace opforge::python {
namespace {

constexpr const char* kKindNames[] = {"bool", "int", "uint", "float"};

std::optional<Device> parse_device(nb::handle object) {
  if (nb::isinstance<Device>(object)) return nb::cast<Device>(object);
  if (!nb::isinstance<nb::str>(object)) return std::nullopt;
  const auto name = nb::cast<std::string>(object);
  if (name == "cpu") return Device::cpu();
  if (name == "cuda") return Device::cuda();
  constexpr std::string_view kPrefix = "cuda:";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  int index = -1;
  const char* end = name.data() + name.size();
  const bool is_whole = std::from_chars(name.data() + kPrefix.size(), end, index).ptr == end;
  return is_whole && index >= 0 ? std::optional(Device::cuda(index)) : std::nullopt;
}

void bind_dtype(nb::module_& module) {
  nb::class_<DType> type(module, "DType", "The type of a tensor's elements.", nb::is_final());
  type.def_prop_ro("name", &DType::name)
      .def_prop_ro("itemsize", &DType::bytes, "The bytes of one element.")
      .def_prop_ro(
          "kind", [](DType dtype) { return kKindNames[static_cast<int>(dtype.kind())]; },
          "'bool', 'int', 'uint' or 'float'.")
      .def("__repr__", &DType::name)
      .def("__reduce__", &DType::name);  // Pickled and copied as the global of that name.
  type.attr("__module__") = "opforge";
}

void bind_device(nb::module_& module) {
  const auto name = [](Device device) { return to_string(device); };
  nb::class_<Device> type(module, "Device", "'cpu', 'cuda' or 'cuda:N'. It equals that text.",
                          nb::is_final());
  type.def(
          "__init__",
          [](Device* self, nb::handle device) { new (self) Device(to_device_value(device)); },
          nb::arg("device"))
      .def_prop_ro("type", [](Device device) { return device.is_cuda() ? "cuda" : "cpu"; })
      .def_ro("index", &Device::index)
      .def(
          "__eq__", [](Device device, nb::handle other) { return parse_device(other) == device; },
          nb::arg().none())
      .def("__hash__", [=](Device device) { return nb::hash(nb::cast(name(device))); })
      .def("__str__", name)
      .def("__repr__", [=](Device device) { return text("Device('", name(device), "')"); })
      .def("__reduce__", [=](Device device) {
        return nb::make_tuple(nb::type<Device>(), nb::make_tuple(name(device)));
      });
  type.attr("__module__") = "opforge";
}

}  // namespace

nb::object wrap(DType dtype) {
  static auto* objects = new std::unordered_map<const DTypeInfo*, nb::object>;
  nb::object& object = (*objects)[dtype.info()];
  if (!object.is_valid()) object = nb::cast(DType(dtype));
  return object;
}

nb::object wrap_size(int64_t size) {
  return size == kUnknown ? call_helper(helpers.unknown_size) : nb::cast(size);
}

nb::object wrap_shape(const Shape& shape) {
  nb::object sizes = nb::steal(PyTuple_New(std::ssize(shape)));
  for (int axis = 0; axis < std::ssize(shape); ++axis) {
    PyTuple_SET_ITEM(sizes.ptr(), axis, wrap_size(shape[axis]).release().ptr());
  }
  return sizes;
}

Device to_device_value(nb::handle device) {
  if (const std::optional<Device> found = parse_device(device)) return *found;
  fail<ValueError>("the device is ", nb::repr(device).c_str(),
                   "; it must be 'cpu', 'cuda' or 'cuda:N'");
}

void bind_dtypes_and_devices(nb::module_& module) {
  bind_dtype(module);
  bind_device(module);
}

}  // namespace opforge::python
