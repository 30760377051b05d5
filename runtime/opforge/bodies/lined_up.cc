#include "opforge/bodies/lined_up.h"

namespace opforge::body {
namespace {

template <class Lists>
Results copied(Lists lists) {
  Results result;
  for (const auto& list : lists) result.emplace_back(list.begin(), list.end());
  return result;
}

}  // namespace

LinedUp::LinedUp(const Call& outer, NewAxes axes, Expand expand)
    : inputs_(copied(outer.inputs)),
      outputs_(copied(outer.outputs)),
      input_lists_(as_inputs(inputs_)),
      output_lists_(outputs_.begin(), outputs_.end()),
      call_(outer) {
  call_.inputs = input_lists_;
  call_.outputs = output_lists_;
  for (const auto& [input, axis] : axes) {
    change(input, [&, at = axis](const Tensor& x) { return expand(x, at); });
  }
}

void LinedUp::change(int input, FunctionRef<Tensor(const Tensor&)> view) {
  if (inputs_[input][0].defined()) inputs_[input][0] = view(inputs_[input][0]);
  for (size_t k = 0; k < outputs_.size(); ++k) {
    if (call_.op.outputs[k].gradient_of != input || !outputs_[k][0].defined()) continue;
    outputs_[k][0] = view(outputs_[k][0]);
  }
}

}  // namespace opforge::body
