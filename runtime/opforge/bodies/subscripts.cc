#include "opforge/bodies/subscripts.h"

#include <bit>

#include "opforge/bodies/bodies.h"
#include "opforge/core/overlap.h"
#include "opforge/core/views.h"
#include "opforge/dispatch/axis_order.h"
#include "opforge/kernels/walk.h"

namespace opforge::subscripts {
namespace {

// Elements of scratch whose room is rounded up, to sizes that are a factor of 4 apart.
constexpr int64_t kFewestRounded = 1 << 13;
constexpr int64_t kMostRounded = 1 << 22;

Shape leading(const Shape& shape, int named) { return {shape.begin(), shape.end() - named}; }

Shape with_batch(const Shape& batch, const Shape& shape, int named) {
  return rule::concatenate<Shape>(batch, Shape(shape.end() - named, shape.end()));
}

}  // namespace

void check_ranks(const Call& call, const OutputShapes& shapes, Uses uses) {
  std::optional<Shape> batch;
  const char* owner = nullptr;  // The output that sets it.
  for (const Use& use : uses) {
    if (!use.is_output && !call.input(use.index).defined()) continue;
    const Shape& shape = use.is_output ? shapes[use.index][0] : call.input(use.index).shape();
    const char* name = (use.is_output ? call.op.outputs : call.op.inputs)[use.index].name;
    if (use.is_batched ? std::ssize(shape) < use.named : std::ssize(shape) != use.named) {
      fail<ValueError>(name, " has the shape ", shape, ", but the kernel gives it ", use.named,
                       use.named == 1 ? " subscript" : " subscripts",
                       use.is_batched ? " after ..." : "");
    }
    if (!use.is_batched) continue;
    const Shape own = leading(shape, use.named);
    if (owner == nullptr) {
      batch = batch ? rule::broadcast(*batch, own) : own;
      owner = use.is_output ? name : nullptr;
    } else if (use.is_output ? rule::equal(own, *batch).is_false() : !broadcasts_to(own, *batch)) {
      fail<ValueError>("... stands for ", own, " in ", name, ", but for ", *batch, " in ", owner);
    }
  }
}

Shape batch_of(const Call& call, Uses uses) {
  Shape batch;
  for (const Use& use : uses) {
    const Tensor& tensor = use.is_output ? call.output(use.index) : call.input(use.index);
    if (tensor.defined()) broadcast_with(batch, leading(tensor.shape(), use.named));
  }
  return batch;
}

Tensor input(const Call& call, int index, DType dtype) {
  const Tensor& x = call.input(index);
  if (!x.has_data()) return {};
  if (Source{&x, dtype}.rounds()) return kernels::dense_copy(x, dtype);
  for (int k = 0; k < std::ssize(call.outputs); ++k) {
    const int updated = call.op.outputs[k].updates;
    if (updated >= 0 && updated != index && may_overlap(x, call.output(k))) {
      return kernels::dense_copy(x, x.dtype());
    }
  }
  return x;
}

Tensor scratch(Shape sizes, const Ints& order, Repr type, Device device) {
  for (int64_t& size : sizes) size = std::max<int64_t>(size, 0);
  const DType dtype = machine_dtype(type);
  const int64_t count = element_count(sizes);
  if (device.is_cuda() || count < kFewestRounded || count > kMostRounded)
    return allocate(sizes, dtype, device, order);
  // Under a causal mask each tile has another size, and the cache would keep a block of each.
  Strides strides(sizes.size(), 0);
  int64_t step = 1;
  for (size_t k = order.size(); k-- > 0; step *= sizes[order[k]]) strides[order[k]] = step;
  const int64_t room = int64_t{1} << (std::bit_width(static_cast<uint64_t>(count - 1)) | 1);
  return allocate({room}, dtype).as_strided(std::move(sizes), std::move(strides));
}

Tensor working(const Tensor& output, bool is_added_to, const Shape& batch, int named) {
  if (!output.defined()) return {};
  const Shape shape = named < 0 ? output.shape() : with_batch(batch, output.shape(), named);
  const bool is_whole = element_count(shape) == output.size();
  if (is_whole && !(is_added_to && output.dtype().is_narrow())) return output;
  const Ints order = is_whole && shape == output.shape() ? memory_order(output, shape.size())
                                                         : rule::range(0, std::ssize(shape), 1);
  return allocate(shape, compute_type(output.dtype()), output.device(), order);
}

void deliver(const Tensor& output, const Tensor& working) {
  if (!output.defined() || output.size() == 0 || same_elements(output, working)) return;
  if (working.size() == output.size())
    return kernels::copy(output, body::lined_up(working, output.shape()));
  kernels::reduce(Combiner::kSum, source(working), working.shape(), output);
}

bool has_channels_last(const Call& call) {
  return lies_last(layout_leader(call.op, call.inputs), call.op.channel_axis);
}

Tensor with_last(const Tensor& x, int axis) {
  return x.has_data() ? views::permute(x, order_with_last(x.ndim(), axis)) : x;
}

}  // namespace opforge::subscripts
