#include "opforge/dispatch/subscripts.h"

#include "opforge/core/overlap.h"
#include "opforge/core/views.h"
#include "opforge/dispatch/bodies.h"
#include "opforge/native/native.h"

namespace opforge::subscripts {
namespace {

Shape leading(const Shape& shape, int named) { return {shape.begin(), shape.end() - named}; }

Shape with_batch(const Shape& batch, const Shape& shape, int named) {
  return rule::concatenate<Shape>(batch, Shape(shape.end() - named, shape.end()));
}

Tensor reshaped(const Tensor& x, const Shape& shape) {
  const std::optional<Tensor> view = views::reshape(x, shape);
  return view ? *view : views::reshape(kernels::dense_copy(x, x.dtype()), shape).value();
}

Shape sizes_along(const Tensor& x, const Ints& axes) {
  Shape sizes;
  for (const int64_t axis : axes) sizes.push_back(x.shape()[axis]);
  return sizes;
}

Tensor with_one_batch_axis(const Factor& factor, const Shape& batch) {
  if (factor.named < 0) return factor.tensor;
  const Shape& own = factor.tensor.shape();
  const Tensor whole = views::broadcast_to(factor.tensor, with_batch(batch, own, factor.named));
  return reshaped(whole, with_batch({element_count(batch)}, own, factor.named));
}

Tensor as_matrices(const Tensor& x, const Factor& factor, DType dtype) {
  Shape shape = sizes_along(x, factor.batch);
  for (const Ints* axes : {&factor.rows, &factor.columns})
    shape.push_back(element_count(sizes_along(x, *axes)));
  const Ints order = rule::concatenate<Ints>(factor.batch, factor.rows, factor.columns);
  return reshaped(views::permute(kernels::converted(x, dtype), order), shape);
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
  return allocate(sizes, machine_dtype(type), device, order);
}

Tensor working(const Tensor& output, bool is_added_to, const Shape& batch, int named) {
  if (!output.defined()) return {};
  const Shape shape = named < 0 ? output.shape() : with_batch(batch, output.shape(), named);
  const bool is_whole = element_count(shape) == output.size();
  if (is_whole && !(is_added_to && output.dtype().is_narrow())) return output;
  return allocate(shape, compute_type(output.dtype()), output.device());
}

void deliver(const Tensor& output, const Tensor& working) {
  if (!output.defined() || output.size() == 0 || same_elements(output, working)) return;
  if (working.size() == output.size())
    return kernels::copy(output, body::lined_up(working, output.shape()));
  kernels::reduce(Combiner::kSum, source(working), working.shape(), output);
}

Tensor multiply(const Factor& left, const Factor& right, const Shape& batch) {
  const Tensor a = with_one_batch_axis(left, batch);
  const Tensor b = with_one_batch_axis(right, batch);
  const DType dtype = result_type(compute_type(a.dtype()), compute_type(b.dtype()));
  const Shape outer = sizes_along(a, left.batch);
  const Shape rows = sizes_along(a, left.rows);
  const Shape columns = sizes_along(b, right.columns);
  const Shape matrices =
      rule::concatenate<Shape>(outer, Shape{element_count(rows), element_count(columns)});
  const Tensor y = allocate(matrices, dtype, a.device());
  if (y.size() > 0)
    native::multiply_matrices(as_matrices(a, left, dtype), as_matrices(b, right, dtype), y);
  return views::reshape(y, rule::concatenate<Shape>(outer, rows, columns)).value();
}

}  // namespace opforge::subscripts
