// A backward op computed by calls of other ops, so that a tape can differentiate it in turn. Only
// higher derivatives come this way. No size is ever passed as an attribute, so a graph with unknown
// dimensions can hold the calls.
#pragma once

#include "opforge/bodies/bodies.h"
#include "opforge/bodies/lined_up.h"
#include "opforge/bodies/mixers.h"

namespace opforge::expansion {

// One node of a derived kernel's graph. `args` are earlier steps, unless the action says otherwise.
struct Step {
  enum Action : uint8_t {
    kInput,            // The call's input args[0].
    kArriving,         // The same for a gradient, lined up with the elements.
    kArrivingReduced,  // The same for a gradient without the reduced axes.
    kConstant,         // The program's constant args[0].
    kCount,            // How many elements each result of a reduction takes in.
    kCast,             // args[0], rounded to the program's type args[1].
    kChoose,   // If the constant args[0] then args[1], else args[2]. Only one side is computed.
    kApply,    // `op` of its args.
    kReduce,   // `op` of args[0], along the program's axes.
    kExtreme,  // The same, by an op that refuses empty rows, which a kernel takes.
    kScan,     // As kReduce, along the one such axis.
    kReducedTerms,  // Only as a result: args[0], for an input without the reduced axes.
    kAt,  // `op` of args[0] and the indices args[1], along the axis that the constant args[2]
          // gives.
    kLinearScan,  // `op` of the factors args[0] and the terms args[1], from the constant args[2].
    kCoordinate,  // `op` gives the positions on the axis that the constant args[0] gives.
    kPosition,    // `op` gives those over the program's axes, or if args[0] over all.
  };

  Action action;
  int args[3];
  const Op* op = nullptr;
};

struct Program {
  std::span<const Step> steps;
  std::span<const int> results;  // For each output of the call its step, or -1.
  std::initializer_list<Scalar> constants;
  std::initializer_list<DType> types;
  body::NewAxes new_axes;
  size_t forward_inputs = 0;
  bool reduces = false;
  std::optional<Ints> axes = std::nullopt;
};

// A wanted gradient arrives as its input, without the data. Each of these replaces those that are
// its to compute.

void run(const Call& call, const Program& program);

// A body::Delivery.
void deliver(std::span<Tensor> gradients, body::Expression expression);

// A kernel with subscripts has no expansion: its backward op has a backward op in turn. This is the
// former, as a tape is to record it.
Op followed_by(const Op& backward, const Op& next_derivative);

// A library holds two derivatives of such a kernel. This gives the third of the built-in op `name`,
// if the program can compile one: Python sets `make_third_derivative`.
const Op& third_derivative(const char* name);
extern const Op& (*make_third_derivative)(const char* name);

// The gradients numbered in `outputs`, by a call of that op.
void run_followed(const Call& call, const Op& followed, std::initializer_list<int> outputs);

// The adjoint outputs, by a call of the backward op for them alone.
void run_adjoints(const Call& call);

}  // namespace opforge::expansion
