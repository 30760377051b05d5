// The Tensor class. _methods.py adds the methods that are written in Python.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "extension.h"
#include "indexing.h"
#include "opforge/core/limits.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/dispatch/transfer.h"
#include "parts.h"

namespace opforge::python {
namespace {

template <class T>
nb::object only_element(const Tensor& x) {
  Stored<T> value = {};
  detail::to_host(&value, dtype_of<T>(), x);
  return nb::cast(static_cast<T>(value));
}

nb::object item(const Tensor& x) {
  require_elements(x);
  if (x.size() != 1)
    fail<ValueError>("only a tensor of one element is a number or a truth value, not ", x);
  switch (x.dtype().kind()) {
    case Kind::kBool:
      return only_element<bool>(x);
    case Kind::kInt:
      return only_element<int64_t>(x);
    case Kind::kUint:
      return only_element<uint64_t>(x);
    default:
      return only_element<double>(x);
  }
}

Tensor shape_only(const std::vector<std::optional<int64_t>>& sizes, DType dtype,
                  nb::handle device) {
  Shape shape;
  for (const std::optional<int64_t>& size : sizes) shape.push_back(size.value_or(kUnknown));
  return Tensor::shape_only(shape, dtype, to_device_value(device));
}

// The same bits as another dtype of their size. It is no op.
Tensor reinterpret(const Tensor& x, DType dtype) {
  if (!x.has_data() || x.dtype().bytes() != dtype.bytes())
    fail<TypeError>("cannot view ", x, " as ", dtype);
  const Tensor view(x.shared_storage(), x.data(), dtype, x.shape(), x.strides(), x.device());
  return x.is_read_only() ? view.as_read_only() : view;
}

void bind_helpers(nb::module_& module) {
  module.def("shape_only", shape_only);
  module.def("reinterpret", reinterpret);
  module.def("clone",
             [](const Tensor& x, nb::handle device) { return clone(x, to_device_value(device)); });
  module.def("made_anew", made_anew);
  module.def("require_elements", require_elements);
  module.def("rebind", [](Tensor& x, const Tensor& value) { x = value; });
  module.def("is_recording", [] { return Recorder::innermost() != nullptr; });
  module.def("is_tracing", Recorder::is_tracing);
  module.def("is_traced_under_tape", Recorder::is_traced_under_tape);
  module.def("read_only", [](const Tensor& x) { return x.as_read_only(); });
  module.def("is_taped", Recorder::is_taped);
  module.def(
      "is_basic_item", [](nb::handle item) { return is_basic_item(item.ptr()); }, nb::arg().none());
  module.def("extend", extend);
  module.def("max_rank", [] { return kMaxRank; });
}

// The runtime's own rules, so that Python's dtype functions cannot drift from the ops.
void bind_dtype_rules(nb::module_& module) {
  module.def("result_type", [](DType a, DType b) { return wrap(result_type(a, b)); });
  module.def("weak_type", [](nb::handle number, DType other) {
    if (PyBool_Check(number.ptr())) return wrap(weak_type(false, other));
    return wrap(weak_type(PyLong_Check(number.ptr()) ? Scalar(0) : Scalar(0.0), other));
  });
  module.def("finfo", [](DType dtype) {
    const FloatInfo info = finfo(dtype);
    return nb::make_tuple(info.eps, info.max, info.min, info.smallest_normal);
  });
}

}  // namespace

void bind_tensor(nb::module_& module) {
  std::vector<PyType_Slot> slots = operator_slots();
  for (const PyType_Slot& slot : indexing_slots()) slots.push_back(slot);
  slots.push_back({0, nullptr});
  nb::class_<Tensor> type(module, "Tensor",
                          "A strided view of memory on one device. `asarray` makes one.",
                          nb::is_final(), nb::pooled(), nb::type_slots(slots.data()));
  type.def_prop_ro(
          "shape", [](const Tensor& x) { return wrap_shape(x.shape()); },
          "In a graph, a size that is not known is no int.")
      .def_prop_ro(
          "strides",
          [](const Tensor& x) { return x.has_data() ? wrap_shape(x.strides()) : nb::none(); },
          "In elements. None for a traced value.")
      .def_prop_ro("ndim", &Tensor::ndim)
      .def_prop_ro("size", [](const Tensor& x) { return wrap_size(x.size()); })
      .def_prop_ro("dtype", [](const Tensor& x) { return wrap(x.dtype()); })
      .def_prop_ro("device", &Tensor::device)
      .def_prop_ro("read_only", &Tensor::is_read_only)
      .def("item", item, "Its one element, as a Python number.");
  type.attr("__module__") = "opforge";
  tensor_type = reinterpret_cast<PyTypeObject*>(type.ptr());
  // nanobind makes its pool when the first tensor is freed, and aborts if memory has run out then.
  wrap(Tensor::shape_only({}, dtype_of<bool>()));
  bind_helpers(module);
  bind_sharing(module);
  bind_dtype_rules(module);
}

}  // namespace opforge::python
