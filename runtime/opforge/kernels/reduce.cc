#include "opforge/core/views.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/kernels/jobs.h"

namespace opforge {

Tensor ReduceJob::arranged_result() const {
  const Strides result_strides = broadcast_strides(result, elements.size());
  Shape shape;
  Strides strides;
  for (const int64_t axis : axes.kept()) {
    shape.push_back(elements[axis]);
    strides.push_back(result_strides[axis]);
  }
  return result.as_strided(shape, strides);
}

Tensor ReduceJob::allocate_partials(int64_t pieces) const {
  Shape shape = arranged_result().shape();
  shape.insert(axes.outer.size(), pieces);
  return allocate(shape, accumulator, result.device());
}

void ReduceJob::finish(const Tensor& partials) const {
  kernels::reduce(combiner, source(partials), partials.shape(),
                  views::expand_dims(arranged_result(), std::ssize(axes.outer)));
}

const Tensor* largest(Sources sources) {
  const Tensor* result = nullptr;
  for (const Source& candidate : sources) {
    if (candidate.is_position) continue;
    if (result == nullptr || candidate.tensor->size() > result->size()) result = candidate.tensor;
  }
  return result;
}

namespace kernels {
namespace {

Scalar empty_result(Combiner combiner, DType accumulator) {
  if (combiner == Combiner::kSum) return 0;
  return visit_machine_type(accumulator.repr(),
                            [&](auto type) { return Scalar(identity<decltype(type)>(combiner)); });
}

void run_reduce(Combiner combiner, const BoundKernel* kernel, DType accumulator, Sources sources,
                const Shape& elements, const Tensor& result) {
  if (result.size() == 0) return;
  if (element_count(elements) == 0) return fill(result, empty_result(combiner, accumulator));
  run_on(result.device(), ReduceJob{combiner, kernel, accumulator, sources, elements, result,
                                    ReduceAxes(elements, result, largest(sources))});
}

}  // namespace

DType accumulator_type(Combiner combiner, DType values) {
  const bool grows = combiner == Combiner::kSum || combiner == Combiner::kProd;
  return grows ? sum_type(compute_type(values)) : compute_type(values);
}

void reduce(Combiner combiner, const BoundKernel& kernel, Sources sources, const Shape& elements,
            const Tensor& result) {
  const DType accumulator = machine_dtype(kernel.types()[sources.size()]);
  run_reduce(combiner, &kernel, accumulator, sources, elements, result);
}

void reduce(Combiner combiner, Source values, const Shape& elements, const Tensor& result) {
  run_reduce(combiner, nullptr, accumulator_type(combiner, values.as), {&values, 1}, elements,
             result);
}

}  // namespace kernels
}  // namespace opforge
