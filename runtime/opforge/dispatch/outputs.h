// What a call's outputs must be, and whether the caller's tensors can serve as them.
#pragma once

#include "opforge/core/error.h"
#include "opforge/dispatch/call.h"

namespace opforge {

// Runs the op's rule, and holds the inputs that it updates to their outputs' shapes and dtypes.
void apply_rule(const Call& call, OutputShapes& shapes);

// Shape-only, or undefined for the gradient of an input that has none.
Tensor describe_output(const Call& call, size_t index, size_t item, const Shape& shape);
Results describe_outputs(const Call& call, const OutputShapes& shapes);

// The caller's tensors that an output overwrites: those given for it, or the input that it updates.
Input written_by(const TensorSpec& spec, std::span<const Input> inputs, const Output& output);

// Checks the number of outputs, and that each is asked for in a way that suits it.
void check_requests(const Op& op, std::span<const Output> outputs);

// Unknown dimensions match any size. An undefined gradient is one that is not wanted.
void check_fits(const TensorSpec& spec, std::span<const Tensor> expected, Input given);

// `role` and `name` together name the tensor in the error.
void check_writable(const Tensor& target, const char* role, std::string_view name = {});

// A measure of a call's work, for LongWork.
int64_t elements_touched(const Call& call);

// Makes an error that leaves `body` start with the op's name. A composition's fused calls have
// none.
template <class Body>
void blaming(const Op& op, Body body) {
  try {
    body();
  } catch (Error& error) {
    if (op.name[0] != 0) error.blame(op.name);
    throw;
  }
}

}  // namespace opforge
