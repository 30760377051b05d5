// A `compose` body. One generated function makes its calls, and then serves three ends: the
// outputs' shapes, their values, and the inputs' gradients.
#pragma once

#include "opforge/autograd/basic_ops.h"
#include "opforge/bodies/bodies.h"

namespace opforge::composition {

using Body = Results (*)(const Call&);

// The body on the promoted inputs, with its results in the outputs' dtypes. `call` may be of the
// backward op.
Results evaluate(const Call& call, const Op& forward, Body body);

// Of an inlined op. If a dimension is unknown, a trace also gets the whole op, as a dead one, so
// that each replay checks its conditions.
void trace_conditions(const Call& call);

// The shape rule of an op that leaves it to its body.
void infer_shapes(const Call& call, const Op& forward, Body body, OutputShapes& shapes);

void run(const Call& call, Body body);

// Of the inputs that the body overwrites without returning them. Nothing is written for None.
struct Update {
  int input;
  std::optional<Tensor> value;
};
// `assign` and `constant` are the ops of those meanings. A backward op's `call` writes nothing.
void update(const Call& call, const Op& assign, const Op& constant,
            std::initializer_list<Update> updates);

// Runs the body again under a tape, for the gradients numbered in `outputs`. A tape that meets the
// forward op itself follows the body's calls instead, if the op is inlined.
void run_backward(const Call& call, const Op& forward, Body body,
                  std::initializer_list<int> outputs, body::Delivery deliver);

}  // namespace opforge::composition
