#include "opforge/dispatch/operands.h"

#include "opforge/copies/copies.h"
#include "opforge/dispatch/host_scalars.h"
#include "opforge/dispatch/shapes_only.h"

namespace opforge {
namespace {

bool lists(const TypeVariable& variable, DType dtype) {
  return std::count(variable.dtypes.begin(), variable.dtypes.end(), dtype.info()) > 0;
}

bool allows_kind(const TypeVariable& variable, Kind kind) {
  return (variable.kinds >> static_cast<int>(kind) & 1) != 0;
}

// The dtype of a number that no tensor speaks for.
DType dtype_alone(Scalar number, const TypeVariable& variable) {
  const DType natural = natural_type(number);
  if (allows_kind(variable, natural.kind()) || lists(variable, natural)) return natural;
  for (const DTypeInfo* info : variable.dtypes) {
    if (weak_type(number, DType(info)) == DType(info)) return DType(info);
  }
  return allows_kind(variable, Kind::kFloat) ? dtype_of<double>() : natural;
}

// The number after rounding to a float dtype.
double rounded(Scalar number, DType dtype) {
  uint64_t element = 0;
  store_scalar(&element, dtype, number);
  return load_scalar(&element, dtype).as<double>();
}

// Whether a float dtype neither overflows at the number, nor takes it for zero.
bool is_within(Scalar number, DType dtype) {
  const double size = magnitude(number.as<double>());
  if (size == infinity<double>()) return magnitude(rounded(number, dtype)) == size;
  return !(size > finfo(dtype).max) && (size == 0 || rounded(number, dtype) != 0);
}

// The dtype of a number that is compared with a tensor of `beside`. It takes that dtype where it
// can, so that `x == 0.1` holds for the float32 nearest to 0.1.
DType compared_as(Scalar number, DType beside) {
  const bool fits = beside.is_float()
                        ? is_within(number, beside)
                        : weak_type(number, beside) == beside && in_range(number, beside);
  return fits ? beside : natural_type(number);
}

// Whether the op computes with the number, and the narrow float would change its value.
bool stays_unrounded(const Op& op, Scalar number, DType beside) {
  if (!beside.is_narrow() || op.family == Family::kMove || op.family == Family::kNative)
    return false;
  if (op.is_predicate) return !is_within(number, beside);
  return rounded(number, beside) != number.as<double>();
}

}  // namespace

// Of the tensors whose type variables have their bits set. Undefined if there is none.
DType Operands::promoted(uint32_t variables) const {
  DType all;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if ((variables >> op_.inputs[i].type & 1) == 0) continue;
    for (const Tensor& tensor : inputs_[i]) {
      if (tensor.defined()) all = all.defined() ? result_type(all, tensor.dtype()) : tensor.dtype();
    }
  }
  return is_unrounded(all) ? compute_type(all) : all;
}

DType Operands::dtype_for(const Number& number) const {
  const int own = op_.inputs[number.position].type;
  const TypeVariable& variable = op_.types[own];
  if (const DType beside = promoted(1U << own); beside.defined()) {
    return stays_unrounded(op_, number.value, beside) ? unrounded_type(beside)
                                                      : weak_type(number.value, beside);
  }
  if (const DType beside = promoted(variable.same_as); beside.defined()) {
    // A scale of 65536 beside float16 must not become infinite where float32 is allowed.
    const bool may_widen = lists(variable, compute_type(beside));
    return weak_type(number.value, may_widen ? compute_type(beside) : beside);
  }
  if (const DType beside = promoted(~0U); op_.is_predicate && beside.defined()) {
    const DType compared = compared_as(number.value, beside);
    if (allows_kind(variable, compared.kind())) return compared;
  }
  return dtype_alone(number.value, variable);
}

// A CPU tensor of rank 0 goes where the others are, so it does not decide.
Device Operands::device_of_numbers() const {
  for (const Input& input : inputs_) {
    if (!input.empty() && input[0].defined() && !is_host_scalar(input[0])) return input[0].device();
  }
  return device_;
}

void Operands::make_tensors(Excess excess) {
  const Device device = device_of_numbers();
  // On a GPU, each value would cost a launch.
  const bool needs_values = dynamic_cast<ShapesOnly*>(Recorder::innermost()) == nullptr;
  for (Number& number : numbers_) {
    DType dtype = dtype_for(number);
    if (!in_range(number.value, dtype)) {
      // Widening does no harm where the output has a dtype of its own, as a comparison's has.
      if (excess == kRefuse && op_.outputs[0].type == op_.inputs[number.position].type) {
        fail<OverflowError>(op_.name, ": ", op_.inputs[number.position].name, " is ", number.value,
                            ", which is out of range for ", dtype);
      }
      dtype = natural_type(number.value);
    }
    number.tensor = needs_values ? scalar_tensor(number.value, dtype, device)
                                 : Tensor::shape_only({}, dtype, device);
  }
  for (const Number& number : numbers_) inputs_[number.position] = {&number.tensor, 1};
}

}  // namespace opforge
