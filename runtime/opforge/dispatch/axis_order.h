// How a new output lies in memory.
#pragma once

#include <optional>

#include "opforge/core/op.h"

namespace opforge {

// The output's axes, the outermost first, or nothing for row-major order. A map follows the inputs
// of its own shape if they agree, and an op with a `channel_axis` keeps its channels last.
std::optional<Ints> axis_order(const Op& op, std::span<const Input> inputs,
                               const TensorSpec& output, const Shape& shape);

// The input whose layout an op with a `channel_axis` follows. That is the first, or for a backward
// op that does not read it, the gradient that arrives.
const Tensor& layout_leader(const Op& op, std::span<const Input> inputs);

}  // namespace opforge
