// What the generated bodies of `kernel` ops and of gradient expressions call.
#pragma once

#include "opforge/core/function_ref.h"
#include "opforge/device/memory.h"
#include "opforge/dispatch/call.h"
#include "opforge/kernels/families.h"
#include "opforge/rules/rules.h"

namespace opforge::body {

// ---- In a kernel's rule. These catch a `shape` that the body cannot fill.

// A map's outputs have one shape, to which the first `inputs` inputs broadcast.
void check_map(const Call& call, size_t inputs, const OutputShapes& shapes);

// `shape` must be `expected`, give or take axes of size 1.
void check_output(const char* name, const Shape& shape, const Shape& expected);

// An input that a reduced value uses must not vary along the reduced axes.
void check_reduced(const Call& call, int input, const Shape& kept);

// An attribute that the op stores in a tensor of `dtype` must not wrap round.
void check_stored(const Call& call, int attr, DType dtype);

// ---- In a kernel's body.

// Picks a kernel's variant: int64 if one of the integers does not fit one of the dtypes, else bool.
DType widening(std::initializer_list<Scalar> numbers, std::initializer_list<DType> dtypes);

// The largest finite value of any dtype.
double highest(DType dtype);

// The shape to which the first `inputs` inputs broadcast.
Shape elements_of(const Call& call, size_t inputs);

// An input that may be missing, or that only one side of a choice reads.
inline Tensor or_absent(const Tensor& x, DType dtype, Device device, bool is_read = true) {
  return is_read && x.defined() ? x : absent(dtype, device);
}

// One of the values that the forward kernel has saved for each row.
const Tensor& saved_value(const Call& call, int input, size_t item, const Shape& kept);

// Where the forward kernel saves it. Null for a call of the op itself, which saves nothing.
inline const Tensor* place_to_save(const Call& call, size_t item) {
  return call.op.plain != nullptr ? &call.outputs.back()[item] : nullptr;
}

inline const Tensor* if_wanted(const Tensor& gradient) {
  return gradient.defined() ? &gradient : nullptr;
}

// The same elements under a shape that differs only in axes of size 1.
Tensor lined_up(const Tensor& tensor, const Shape& shape);

// The number of elements that each result of a reduction takes in.
int64_t count(const Shape& elements, const std::optional<Ints>& axes);

// A gradient that the element-wise kernel writes itself, or null.
const Tensor* unless_summed(const Tensor& gradient, const Shape& elements);

// Whether a gradient is wanted, and has to be summed over the axes on which its input was
// broadcast.
inline bool is_summed(const Tensor& gradient, const Shape& elements) {
  return gradient.defined() && unless_summed(gradient, elements) == nullptr;
}

// ---- In a gradient expression.

// Makes what `expression` gives the gradients of a backward op's output, if any are wanted: summed
// and converted where their shapes or dtypes call for it.
using Expression = FunctionRef<std::vector<Tensor>()>;
using Delivery = void (*)(std::span<Tensor> gradients, Expression expression);

// The Delivery that runs kernels.
void deliver(std::span<Tensor> gradients, Expression expression);

// What `expression` gives, which must be `count` tensors.
std::vector<Tensor> evaluate(Expression expression, size_t count);

// The tensors of all the op's outputs. An input may be a number, which is weak beside the others.
using Operand = std::variant<Input, Scalar>;
std::vector<Tensor> apply(const Call& caller, const Op& op, std::initializer_list<Operand> inputs,
                          std::initializer_list<Attr> attrs);

// For a composition's last call. Result k is the caller's output `outputs[k]`, perhaps reshaped, or
// -1. If the caller has memory for that, it is written there.
std::vector<Tensor> apply_last(const Call& caller, const Op& op,
                               std::initializer_list<Operand> inputs,
                               std::initializer_list<Attr> attrs,
                               std::initializer_list<int> outputs);

}  // namespace opforge::body
