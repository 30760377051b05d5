#include "opforge/dispatch/operands.h"

#include "opforge/dispatch/host_scalars.h"
#include "opforge/dispatch/transfer.h"

namespace opforge {
namespace {

bool lists(const TypeVariable& variable, DType dtype) {
  return std::count(variable.dtypes.begin(), variable.dtypes.end(), dtype.info()) > 0;
}

// The dtype of a number that no tensor speaks for.
DType dtype_alone(Scalar number, const TypeVariable& variable) {
  const DType natural = natural_type(number);
  const auto allows = [&](Kind kind) {
    return (variable.kinds >> static_cast<int>(kind) & 1) != 0;
  };
  if (allows(natural.kind()) || lists(variable, natural)) return natural;
  for (const DTypeInfo* info : variable.dtypes) {
    if (weak_type(number, DType(info)) == DType(info)) return DType(info);
  }
  return allows(Kind::kFloat) ? dtype_of<double>() : natural;
}

}  // namespace

DType Operands::dtype_for(const Number& number) const {
  const int own = op_.inputs[number.position].type;
  for (const uint32_t variables : {1U << own, op_.types[own].same_as}) {
    DType beside;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      if ((variables >> op_.inputs[i].type & 1) == 0) continue;
      for (const Tensor& tensor : inputs_[i]) {
        if (!tensor.defined()) continue;
        beside = beside.defined() ? result_type(beside, tensor.dtype()) : tensor.dtype();
      }
    }
    if (!beside.defined()) continue;
    // A scale of 65536 beside float16 must not become infinite where float32 is allowed.
    const bool may_widen = variables != 1U << own && lists(op_.types[own], compute_type(beside));
    return weak_type(number.value, may_widen ? compute_type(beside) : beside);
  }
  return dtype_alone(number.value, op_.types[own]);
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
    number.tensor = scalar_tensor(number.value, dtype, device);
  }
  for (const Number& number : numbers_) inputs_[number.position] = {&number.tensor, 1};
}

}  // namespace opforge
