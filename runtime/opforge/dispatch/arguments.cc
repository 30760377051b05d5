#include "opforge/dispatch/arguments.h"

#include "opforge/core/error.h"
#include "opforge/dispatch/recorder.h"

namespace opforge {
namespace {

constexpr const char* kAttrTypeNames[] = {
    "a bool",          "an integer", "a number", "a number", "a list of integers",
    "a list of pairs", "a dtype",    "a word",   "a device", "a list of numbers",
};

bool has_type(const Attr& attr, const AttrSpec& spec) {
  const Scalar* number = std::get_if<Scalar>(&attr);
  if (std::holds_alternative<std::string_view>(attr)) return !spec.words.empty();
  switch (spec.type) {
    case AttrType::kBool:
      return number != nullptr && number->kind() == Kind::kBool;
    case AttrType::kInt:
      return number != nullptr && number->kind() != Kind::kFloat &&
             (number->kind() != Kind::kUint || number->as<int64_t>() >= 0);
    case AttrType::kFloat:
    case AttrType::kScalar:
      return number != nullptr;
    case AttrType::kInts:
      return std::holds_alternative<Ints>(attr);
    case AttrType::kPairs:
      return std::holds_alternative<Pairs>(attr);
    case AttrType::kDType:
      return std::holds_alternative<DType>(attr) && std::get<DType>(attr).defined();
    case AttrType::kDevice:
      return std::holds_alternative<Device>(attr);
    case AttrType::kFloats:
      return std::holds_alternative<Floats>(attr);
    default:
      return false;
  }
}

// Shape rules would read that number as an unknown dimension, and skip their checks.
bool holds_unknown(const Attr& attr, AttrType type) {
  if (type == AttrType::kInt) return std::get<Scalar>(attr).as<int64_t>() == kUnknown;
  if (const auto* ints = std::get_if<Ints>(&attr)) {
    return std::find(ints->begin(), ints->end(), kUnknown) != ints->end();
  }
  const auto* pairs = std::get_if<Pairs>(&attr);
  return pairs != nullptr && std::any_of(pairs->begin(), pairs->end(), [](const Pair& pair) {
           return pair.first == kUnknown || pair.second == kUnknown;
         });
}

std::string describe(const Attr& attr) {
  return std::visit(
      [](const auto& value) -> std::string {
        if constexpr (std::is_same_v<decltype(value), const std::monostate&>) {
          return "None";
        } else {
          return text(value);
        }
      },
      attr);
}

// Out of line, so that an op without attributes does not pay for its frame.
__attribute__((noinline)) void check_attr(const AttrSpec& spec, const Attr& attr) {
  if (spec.optional && attr.index() == 0) return;
  if (!has_type(attr, spec)) {
    fail<TypeError>(spec.name, " must be ", kAttrTypeNames[static_cast<int>(spec.type)], ", not ",
                    describe(attr));
  }
  if (holds_unknown(attr, spec.type)) {
    fail<ValueError>(spec.name, " depends on an unknown dimension, or is ", kUnknown,
                     ", which stands for one");
  }
  const auto* word = std::get_if<std::string_view>(&attr);
  if (word != nullptr &&
      std::find(spec.words.begin(), spec.words.end(), *word) == spec.words.end()) {
    fail<ValueError>(spec.name, " is '", *word, "'; it must be one of ",
                     comma_separated(spec.words));
  }
}

[[noreturn]] __attribute__((cold)) void refuse_input(const Call& call, const TensorSpec& spec,
                                                     const Tensor& tensor) {
  if (!tensor.defined()) fail<ValueError>(spec.name, " is an undefined tensor");
  if (tensor.device() == call.device) refuse_symbolic(spec.name, tensor);
  size_t first = 0;
  while (call.inputs[first].empty() || !call.inputs[first][0].defined()) ++first;
  fail<ValueError>(call.op.inputs[first].name, " is on ", call.device, ", but ", spec.name,
                   " is on ", tensor.device());
}

// Promotes each variable's inputs, and finds the device.
void bind_inputs(Call& call, bool needs_data) {
  const TensorSpec* spec = call.op.inputs.data();
  bool has_device = false;
  for (const Input input : call.inputs) {
    if (input.size() != 1 && !spec->list) {
      fail<TypeError>(spec->name, " must be one tensor, not ", input.size());
    }
    DType& type = call.types[spec->type];
    for (const Tensor& tensor : input) {
      if (spec->optional && !tensor.defined()) continue;
      if (!std::exchange(has_device, true)) call.device = tensor.device();
      const bool usable =
          tensor.has_data() || (tensor.defined() && (!needs_data || spec->shape_only));
      if (!usable || tensor.device() != call.device) refuse_input(call, *spec, tensor);
      if (tensor.id() != 0) Recorder::check_thread(spec->name, tensor);
      if (type != tensor.dtype()) {
        type = type.defined() ? result_type(type, tensor.dtype()) : tensor.dtype();
      }
    }
    ++spec;
  }
  const Device* asked = call.attrs.empty() ? nullptr : std::get_if<Device>(&call.attrs.back());
  if (asked == nullptr) return;
  if (has_device && *asked != call.device)
    fail<ValueError>("device is ", *asked, ", but the inputs are on ", call.device);
  call.device = *asked;
}

bool allows(const Call& call, const TypeVariable& variable, DType dtype) {
  if ((variable.kinds >> static_cast<int>(dtype.kind()) & 1) != 0) return true;
  for (int other = 0; variable.same_as >> other != 0; ++other) {
    if ((variable.same_as >> other & 1) != 0 && call.types[other] == dtype) return true;
  }
  return std::find(variable.dtypes.begin(), variable.dtypes.end(), dtype.info()) !=
         variable.dtypes.end();
}

[[noreturn]] __attribute__((cold)) void refuse_type(const Call& call, int variable) {
  SmallVector<const char*, 4> names;
  for (const TensorSpec& spec : call.op.inputs) {
    if (spec.type == variable) names.push_back(spec.name);
  }
  if (names.empty()) names.push_back("the result");
  fail<TypeError>("the dtype of ", comma_separated(names), " is ", call.types[variable],
                  "; it must be ", call.op.types[variable].allowed);
}

// For a variable that only absent inputs name, or an empty list: any dtype that it allows.
DType stand_in(const Call& call, const TypeVariable& variable) {
  if (variable.same_as != 0) return call.types[std::countr_zero(variable.same_as)];
  if (!variable.dtypes.empty()) return DType(variable.dtypes[0]);
  const DType candidates[] = {dtype_of<float>(), dtype_of<int64_t>(), dtype_of<uint64_t>()};
  const auto* found = std::find_if(std::begin(candidates), std::end(candidates),
                                   [&](DType dtype) { return allows(call, variable, dtype); });
  return found != std::end(candidates) ? *found : dtype_of<bool>();
}

bool has_right_counts(const Call& call) {
  return call.inputs.size() == call.op.inputs.size() && call.attrs.size() == call.op.attrs.size();
}

// Checks the attributes and the promoted types, and derives the others.
__attribute__((always_inline)) inline void finish_binding(Call& call) {
  const Op& op = call.op;
  for (size_t i = 0; i < op.attrs.size(); ++i) check_attr(op.attrs[i], call.attrs[i]);
  DType* type = call.types;
  for (const TypeVariable& variable : op.types) {
    if (variable.derive != nullptr) {
      *type = variable.derive(call);
    } else if (!type->defined()) {
      *type = stand_in(call, variable);
    } else if (is_unrounded(*type)) {
      *type = compute_type(*type);
    }
    if (!allows(call, variable, *type)) refuse_type(call, static_cast<int>(type - call.types));
    ++type;
  }
}

bool is_plain(const Tensor& x) { return x.is_contiguous() && x.device() == Device::cpu(); }

// Whether a map can write straight to `out`: each input is either apart from it, or is it.
bool is_plain_target(const Call& call, const Tensor& out) {
  if (!is_plain(out) || out.is_read_only() || out.storage()->is_saved()) return false;
  const auto begin = reinterpret_cast<intptr_t>(out.data());
  const intptr_t end = begin + out.nbytes();
  for (const Input& input : call.inputs) {
    const auto first = reinterpret_cast<intptr_t>(input[0].data());
    const intptr_t last = first + input[0].nbytes();
    if (last > begin && first < end &&
        (first != begin || last != end || input[0].size() != out.size()))
      return false;
  }
  return true;
}

}  // namespace

void refuse_symbolic(const char* name, const Tensor& tensor) {
  if (tensor.is_symbolic()) {
    fail<ValueError>(
        name, ", ", tensor,
        ", is a traced value, used outside the trace that made it. A graph cannot keep "
        "state that its function makes or rebinds: make it beforehand, and update it in place");
  }
  fail<ValueError>(name, " is only a shape, ", tensor, ", but its elements are needed");
}

void bind_arguments(Call& call, bool needs_data) {
  if (!has_right_counts(call)) {
    fail<TypeError>("takes ", call.op.inputs.size(), " inputs and ", call.op.attrs.size(),
                    " attributes, not ", call.inputs.size(), " and ", call.attrs.size());
  }
  bind_inputs(call, needs_data);
  finish_binding(call);
}

const Tensor* bind_plain_map(Call& call, std::span<const Output> outputs) {
  if (!call.op.keeps_shape || outputs.size() != 1 || !has_right_counts(call)) return nullptr;
  const Tensor* largest = nullptr;
  const TensorSpec* spec = call.op.inputs.data();
  for (const Input& input : call.inputs) {
    if (input.size() != 1 || !is_plain(input[0]) || input[0].id() != 0) return nullptr;
    const Tensor& in = input[0];
    if (largest == nullptr || largest->ndim() == 0) {
      largest = &in;
    } else if (in.ndim() > 0 && in.shape() != largest->shape()) {
      return nullptr;
    }
    DType& type = call.types[spec++->type];
    if (type.defined() && type != in.dtype()) return nullptr;
    type = in.dtype();
  }
  if (largest == nullptr) return nullptr;
  finish_binding(call);
  if (outputs[0].is_fresh()) return largest;
  if (outputs[0].given.size() != 1) return nullptr;
  const Tensor& out = outputs[0].given[0];
  const bool fits =
      out.dtype() == call.types[call.op.outputs[0].type] && out.shape() == largest->shape();
  return fits && is_plain_target(call, out) ? largest : nullptr;
}

}  // namespace opforge
