#include "catalogues.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "opforge/ops.h"
#include "outlines.h"
#include "parts.h"

namespace opforge::python {
namespace {

std::vector<const DTypeInfo*>& dtypes() {
  static auto* all = new std::vector(catalogue.dtypes.begin(), catalogue.dtypes.end());
  return *all;
}

// Its dtypes and ops by name.
nb::dict contents(const Catalogue& source, const nb::str& module_name) {
  nb::dict result;
  for (const DTypeInfo* dtype : source.dtypes) result[dtype->name] = wrap(DType(dtype));
  for (const Op* op : source.ops) result[op->name] = function_of(*op, module_name);
  return result;
}

std::vector<Descriptor> descriptors_of(const Catalogue& source) {
  std::vector<Descriptor> result;
  for (const Op* op : source.ops) result.push_back({*op, source});
  return result;
}

nb::object wrap_scalar(Scalar number) {
  if (number.kind() == Kind::kBool) return nb::bool_(number.as<bool>());
  if (number.kind() == Kind::kFloat) return nb::float_(number.as<double>());
  return number.kind() == Kind::kUint ? nb::cast(number.as<uint64_t>())
                                      : nb::cast(number.as<int64_t>());
}

nb::object default_of(const AttrSpec& spec) {
  const Attr attr = spec.default_value != nullptr ? spec.default_value(spec) : Attr();
  if (const auto* number = std::get_if<Scalar>(&attr)) return wrap_scalar(*number);
  if (const auto* dtype = std::get_if<DType>(&attr)) return wrap(*dtype);
  if (const auto* word = std::get_if<std::string_view>(&attr)) return nb::cast(*word);
  if (const auto* ints = std::get_if<Ints>(&attr))
    return nb::cast(std::vector(ints->begin(), ints->end()));
  if (const auto* floats = std::get_if<Floats>(&attr)) return nb::cast(*floats);
  const auto* pairs = std::get_if<Pairs>(&attr);
  if (pairs == nullptr) return nb::none();
  nb::list items;
  for (const auto& [first, second] : *pairs) items.append(nb::make_tuple(first, second));
  return items;
}

template <class T>
std::vector<T> listed(std::span<const T> items) {
  return {items.begin(), items.end()};
}

void bind_specs(nb::module_& module) {
  nb::class_<TensorSpec>(module, "TensorSpec")
      .def_ro("name", &TensorSpec::name)
      .def_ro("is_list", &TensorSpec::list)
      .def_ro("is_optional", &TensorSpec::optional)
      .def_ro("is_shape_only", &TensorSpec::shape_only)
      .def_ro("gradient_of", &TensorSpec::gradient_of)
      .def_ro("updates", &TensorSpec::updates);
  nb::class_<AttrSpec>(module, "AttrSpec")
      .def_ro("name", &AttrSpec::name)
      .def_ro("is_optional", &AttrSpec::optional)
      .def_prop_ro("type",
                   [](const AttrSpec& a) { return kAttrTypeNames[static_cast<int>(a.type)]; })
      .def_prop_ro("words", [](const AttrSpec& a) { return listed(a.words); })
      .def_prop_ro("has_default", [](const AttrSpec& a) { return a.default_value != nullptr; })
      .def_prop_ro("default", default_of);
}

template <const Op* Op::*member>
std::optional<Descriptor> related(const Descriptor& own) {
  if (own.op.*member == nullptr) return std::nullopt;
  return Descriptor{*(own.op.*member), own.catalogue};
}

void bind_descriptor(nb::module_& module) {
  using D = const Descriptor&;
  nb::class_<Descriptor>(module, "Descriptor")
      .def_prop_ro("name", [](D d) { return d.op.name; })
      .def_prop_ro("doc", [](D d) { return d.op.doc; })
      .def_prop_ro("inputs", [](D d) { return listed(d.op.inputs); })
      .def_prop_ro("attrs", [](D d) { return listed(d.op.attrs); })
      .def_prop_ro("outputs", [](D d) { return listed(d.op.outputs); })
      .def_prop_ro("positional", [](D d) { return listed(d.op.positional); })
      .def_prop_ro("is_map", [](D d) { return d.op.family == Family::kMap; })
      .def_prop_ro("channel_axis", [](D d) { return d.op.channel_axis; })
      .def_prop_ro("is_data_dependent", [](D d) { return d.op.data_dependent; })
      .def_prop_ro("is_gradient_undeclared", [](D d) { return d.op.gradient_undeclared; })
      .def_prop_ro("backward", related<&Op::backward>)
      .def_prop_ro("saving", related<&Op::saving>)
      .def_prop_ro("from_saved", related<&Op::from_saved>);
}

}  // namespace

const std::vector<const DTypeInfo*>& known_dtypes() { return dtypes(); }

void add_known_dtypes(std::span<const DTypeInfo* const> added) {
  for (const DTypeInfo* dtype : added) {
    if (std::count(dtypes().begin(), dtypes().end(), dtype) == 0)
      dtypes().insert(dtypes().begin() + std::ssize(catalogue.dtypes), dtype);
  }
}

void bind_catalogues(nb::module_& module) {
  bind_specs(module);
  bind_descriptor(module);
  nb::class_<Catalogue>(module, "Catalogue")
      .def_ro("name", &Catalogue::name)
      .def_prop_ro("descriptors", descriptors_of)
      .def_prop_ro("dtypes",
                   [](const Catalogue& source) {
                     nb::list items;
                     for (const DTypeInfo* dtype : source.dtypes) items.append(wrap(DType(dtype)));
                     return items;
                   })
      .def("contents", contents);
  module.attr("built_in_catalogue") = nb::cast(&catalogue, nb::rv_policy::reference);
  module.attr("built_in") = contents(catalogue, nb::str("opforge.ops"));
}

}  // namespace opforge::python
