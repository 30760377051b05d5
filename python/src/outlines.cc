#include "outlines.h"

#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "opforge/ops.h"

namespace opforge::python {
namespace {

const char* word(nb::handle value) { return nb::cast<const char*>(value); }

// `names` are in the order of the enumerators.
template <class Enum>
Enum enumerator(nb::handle value, std::span<const char* const> names) {
  const std::string_view wanted = word(value);
  return static_cast<Enum>(std::find(names.begin(), names.end(), wanted) - names.begin());
}

Repr narrow_repr(std::string_view name) {
  if (name.starts_with("narrow")) return name == "narrow8" ? Repr::kNarrow8 : Repr::kNarrow16;
  return name == "float16" ? Repr::kFloat16 : Repr::kBfloat16;
}

const DTypeInfo* built_in_dtype(std::string_view name) {
  return *std::find_if(catalogue.dtypes.begin(), catalogue.dtypes.end(),
                       [&](const DTypeInfo* dtype) { return dtype->name == name; });
}

std::vector<TensorSpec> tensor_specs(nb::handle rows) {
  std::vector<TensorSpec> specs;
  for (const nb::handle row : rows) {
    const auto number = [&](int k) { return nb::cast<int>(row[k]); };
    const auto flag = [&](int k) { return nb::cast<bool>(row[k]); };
    specs.push_back({word(row[0]), number(1), flag(2), flag(3), number(4), number(5), flag(6),
                     flag(7), flag(8)});
  }
  return specs;
}

}  // namespace

const DTypeInfo* dtype_from(nb::handle data) {
  if (nb::len(data) == 1) return built_in_dtype(word(data["name"]));
  const auto number = [&](const char* key) { return nb::cast<int>(data[key]); };
  const auto specials = enumerator<Specials>(data["specials"], std::array{"ieee", "nan", "fnuz"});
  const auto overflow =
      enumerator<Overflow>(data["overflow"], std::array{"inf", "nan", "saturate"});
  return new DTypeInfo{
      word(data["name"]),
      Kind::kFloat,
      static_cast<uint8_t>(number("bits") / 8),
      narrow_repr(word(data["repr"])),
      built_in_dtype(word(data["compute"]))->repr,
      narrow_format(number("exponent"), number("mantissa"), number("bias"), specials, overflow)};
}

Outline::Outline(nb::handle data, std::span<const DTypeInfo* const> dtypes)
    : Op(), inputs_(tensor_specs(data["inputs"])), outputs_(tensor_specs(data["outputs"])) {
  name = word(data["name"]);
  doc = word(data["doc"]);
  family = enumerator<Family>(data["family"],
                              std::array{"kMap", "kReduce", "kMove", "kNative", "kCompose"});
  const nb::set flags(data["flags"]);
  returns_views = flags.contains("returns_views");
  data_dependent = flags.contains("data_dependent");
  gradient_undeclared = flags.contains("gradient_undeclared");
  is_predicate = flags.contains("is_predicate");
  is_element_wise = flags.contains("is_element_wise");
  channel_axis = nb::cast<int>(data["channel_axis"]);
  if (nb::borrow<nb::dict>(data).contains("parameters")) {
    parameters = word(data["parameters"]);
    positional_ = nb::cast<std::vector<int>>(data["positional"]);
  }
  for (const nb::handle attr : data["attrs"]) add_attr(attr, dtypes);
  for (const nb::handle variable : data["types"]) add_type(variable, dtypes);
  inputs = inputs_;
  outputs = outputs_;
  attrs = attrs_;
  types = types_;
  positional = positional_;
}

void Outline::add_attr(nb::handle data, std::span<const DTypeInfo* const> dtypes) {
  AttrSpec& spec = attrs_.emplace_back();
  spec.name = word(data["name"]);
  spec.type = enumerator<AttrType>(data["type"], kAttrTypeNames);
  spec.optional = nb::cast<bool>(data["optional"]);
  std::vector<std::string_view>& words = word_lists_.emplace_back();
  for (const nb::handle own : data["words"]) words.emplace_back(word(own));
  spec.words = words;
  if (!nb::borrow<nb::dict>(data).contains("default")) return;
  const nb::object value = data["default"];
  Attr& stored = defaults_.emplace_back();
  if (!value.is_none()) {
    stored = spec.type == AttrType::kDType ? Attr(DType(dtypes[nb::cast<size_t>(value)]))
                                           : read_attr(*this, spec, value.ptr());
  }
  spec.context = &stored;
  spec.default_value = [](const AttrSpec& own) { return *static_cast<const Attr*>(own.context); };
}

void Outline::add_type(nb::handle data, std::span<const DTypeInfo* const> dtypes) {
  std::vector<const DTypeInfo*>& listed = dtype_lists_.emplace_back();
  for (const nb::handle place : data["dtypes"]) listed.push_back(dtypes[nb::cast<size_t>(place)]);
  types_.push_back({word(data["name"]), nb::cast<uint32_t>(data["kinds"]), listed,
                    nb::cast<uint32_t>(data["same_as"]), word(data["allowed"]), nullptr});
}

}  // namespace opforge::python
