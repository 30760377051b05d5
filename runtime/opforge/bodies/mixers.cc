#include "opforge/bodies/mixers.h"

#include <numeric>

#include "opforge/bodies/bodies.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/jobs.h"
#include "opforge/rules/rules.h"

namespace opforge::body {
namespace {

// `shape` with leading axes of size 1, up to the rank of the elements.
Shape padded(const Shape& shape, const Shape& elements) {
  return rule::broadcast(shape, Shape(elements.size(), 1));
}

// Positions that stay in the cache and are used many times are faster to read than to work out.
bool is_worth_listing(int64_t positions, int64_t elements) {
  return positions <= 16384 && elements >= 4096 && elements >= 16 * positions;
}

}  // namespace

Tensor positions(const Shape& elements, const std::optional<Ints>& axes, Device device) {
  const uint32_t mask = axes ? axis_mask(*axes, elements.size()) : ~0U;
  Shape shape = elements;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((mask >> axis & 1) == 0) shape[axis] = 1;
  }
  if (!device.is_cuda() && is_worth_listing(element_count(shape), element_count(elements))) {
    Tensor listed = allocate(shape, dtype_of<int64_t>());
    auto* first = static_cast<int64_t*>(listed.data());
    std::iota(first, first + listed.size(), 0);
    return listed;
  }
  return {nullptr, nullptr, dtype_of<int64_t>(), shape, contiguous_strides(shape), device};
}

Tensor stored(const Source& source) {
  if (!source.is_position) return kernels::converted(*source.tensor, source.as);
  Tensor result = allocate(source.tensor->shape(), source.as, source.tensor->device());
  kernels::copy(result, source);
  return result;
}

Shape shape_of(Sources sources) {
  Shape shape;
  for (const Source& source : sources) broadcast_with(shape, source.tensor->shape());
  return shape;
}

int only_axis(const Shape& elements, const std::optional<Ints>& axes) {
  if ((axes ? axes->size() : elements.size()) != 1) {
    fail<ValueError>("a scan runs along one axis, not along ", axes ? text(*axes) : "all", " of ",
                     elements);
  }
  return normalize_axis(axes ? (*axes)[0] : 0, elements.size());
}

Tensor scanned(Combiner combiner, const Tensor& values, int axis, bool reversed,
               const Shape& elements) {
  const Shape shape = rule::replaced(padded(values.shape(), elements), axis, elements[axis]);
  Tensor result =
      allocate(shape, kernels::accumulator_type(combiner, values.dtype()), values.device());
  kernels::scan(combiner, values, axis, reversed, result);
  return result;
}

Tensor at(const Tensor& values, int64_t axis, const Tensor& index, const Shape& elements) {
  const int along = normalize_axis(axis, elements.size());
  const Shape own = padded(values.shape(), elements);
  const Tensor table = views::broadcast_to(values, rule::replaced(own, along, elements[along]));
  const Shape shape = rule::broadcast(rule::replaced(own, along, 1), index.shape());
  Tensor result = allocate(shape, values.dtype(), values.device());
  kernels::gather(result, table, along, index);
  return result;
}

Tensor add_at(const Tensor& values, int64_t axis, const Tensor& index, const Shape& elements) {
  const int along = normalize_axis(axis, elements.size());
  Tensor totals = allocate(elements, kernels::accumulator_type(Combiner::kSum, values.dtype()),
                           values.device());
  kernels::fill(totals, 0);
  kernels::scatter_add(totals, along, index, views::broadcast_to(values, elements));
  return totals;
}

Tensor linear_scan(const Tensor& factors, const Tensor& terms, Scalar start, bool reversed,
                   const Shape& elements, const std::optional<Ints>& axes) {
  const uint32_t mask = axes ? axis_mask(*axes, elements.size()) : ~0U;
  Ints order(elements.size(), 0);
  std::iota(order.begin(), order.end(), 0);
  std::sort(order.begin(), order.end(), [mask](int64_t a, int64_t b) {
    return std::pair(mask >> a & 1, a) < std::pair(mask >> b & 1, b);
  });
  const auto in_rows = [&](const Tensor& x) {
    Tensor rows = allocate(elements, dtype_of<double>(), x.device(), order);
    kernels::copy(rows, x);
    return rows;
  };
  const Tensor dense_factors = in_rows(factors);
  Tensor states = in_rows(terms);
  if (states.size() == 0) return states;
  const int64_t length = count(elements, axes);
  run_on(states.device(), LinearScanJob{static_cast<const double*>(dense_factors.data()),
                                        static_cast<double*>(states.data()), states.size() / length,
                                        length, start.as<double>(), reversed});
  return states;
}

}  // namespace opforge::body
