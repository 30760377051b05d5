// A call whose inputs have gained axes of size 1, so that they broadcast together.
#pragma once

#include "opforge/core/function_ref.h"
#include "opforge/core/views.h"
#include "opforge/dispatch/call.h"

namespace opforge::body {

// An input, and the axis that it gets.
using NewAxes = std::initializer_list<std::pair<int, int64_t>>;

// The gradients of those inputs gain the same axes.
class LinedUp {
 public:
  using Expand = Tensor (*)(const Tensor&, int64_t axis);

  LinedUp(const Call& outer, NewAxes axes, Expand expand = views::expand_dims);
  LinedUp(const LinedUp&) = delete;
  LinedUp& operator=(const LinedUp&) = delete;

  // Replaces one more input by a view of it.
  void change(int input, FunctionRef<Tensor(const Tensor&)> view);

  const Call& call() const { return call_; }

 private:
  Results inputs_;
  Results outputs_;
  std::vector<Input> input_lists_;
  std::vector<std::span<Tensor>> output_lists_;
  Call call_;
};

}  // namespace opforge::body
