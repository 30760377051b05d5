#include "opforge/dispatch/axis_order.h"

#include "opforge/core/overlap.h"
#include "opforge/kernels/walk.h"

namespace opforge {
namespace {

std::optional<Ints> shared_order(std::span<const Input> inputs, const Shape& shape) {
  std::optional<Ints> order;
  for (const Input& input : inputs) {
    const Tensor& tensor = input[0];
    if (!tensor.has_data() || tensor.shape() != shape) continue;
    if (tensor.is_contiguous()) return std::nullopt;
    Ints own = memory_order(tensor, shape.size());
    if (order && *order != own) return std::nullopt;
    order = std::move(own);
  }
  return order;
}

}  // namespace

const Tensor& layout_leader(const Op& op, std::span<const Input> inputs) {
  return op.inputs[0].shape_only ? inputs.back()[0] : inputs[0][0];
}

std::optional<Ints> axis_order(const Op& op, std::span<const Input> inputs,
                               const TensorSpec& output, const Shape& shape) {
  if (op.family == Family::kMap) return shared_order(inputs, shape);
  const auto is_empty = [](Input list) { return list.empty(); };
  if (op.channel_axis == 0 || std::any_of(inputs.begin(), inputs.end(), is_empty))
    return std::nullopt;
  // A gradient follows its own input, unless it reads only the shape of that.
  const int source = output.gradient_of;
  const bool follows_own = source >= 0 && !output.list && !op.inputs[source].shape_only;
  const Tensor& leader = follows_own ? inputs[source][0] : layout_leader(op, inputs);
  if (leader.ndim() != shape.size() || !lies_last(leader, op.channel_axis)) return std::nullopt;
  return order_with_last(shape.size(), op.channel_axis);
}

}  // namespace opforge
