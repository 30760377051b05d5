#include "opforge/core/views.h"
#include "opforge/kernels/cpu/indices.h"
#include "opforge/kernels/families.h"
#include "opforge/kernels/jobs.h"

namespace opforge {
namespace {

bool continues(const IndexAxis& inner, const IndexAxis& outer) {
  return outer.table == inner.table * inner.size && outer.index == inner.index * inner.size &&
         outer.values == inner.values * inner.size;
}

void run_indexed(IndexJob::Action action, const Tensor& table, int axis, const Tensor& index,
                 const Tensor& values) {
  if (values.size() > 0) run_on(values.device(), index_job(action, table, axis, index, values));
}

bool try_indexed(IndexJob::Action action, const Tensor& table, int axis, const Tensor& indices,
                 const Tensor& values) {
  return kernels::can_try(indices) && values.size() > 0 &&
         cpu::run_if_within(index_job(action, table, axis, indices, values));
}

// With size 1 on the axes along which it is broadcast.
Tensor without_repeats(const Tensor& x) {
  Shape shape = x.shape();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (x.strides()[axis] == 0 && shape[axis] > 1) shape[axis] = 1;
  }
  return shape == x.shape() ? x : x.as_strided(shape, x.strides());
}

bool needs_no_copy(const Tensor& indices, int64_t size) {
  return indices.dtype() == dtype_of<int64_t>() && indices.is_contiguous() &&
         cpu::all_within(
             {static_cast<const int64_t*>(indices.data()), static_cast<size_t>(indices.size())},
             size);
}

Tensor checked_copy(const Tensor& indices, int64_t size) {
  Tensor result = kernels::dense_copy(indices, dtype_of<int64_t>());
  const CheckJob job = {static_cast<int64_t*>(result.data()), result.size(), size,
                        indices.dtype().kind() == Kind::kInt};
  if (job.count > 0) run_on(result.device(), job);
  return result;
}

}  // namespace

IndexJob index_job(IndexJob::Action action, const Tensor& table, int axis, const Tensor& index,
                   const Tensor& values) {
  const size_t rank = values.ndim();
  const Strides table_strides = broadcast_strides(table, rank);
  const Strides index_strides = broadcast_strides(index, rank);
  const bool adds_floats = action == IndexJob::kAdd && table.dtype().is_float();
  IndexJob job = {.action = action,
                  .repr = adds_floats ? table.dtype().repr() : word_repr(table.dtype().bytes()),
                  .table = table.data(),
                  .index = static_cast<const int64_t*>(index.data()),
                  .values = values.data(),
                  .table_size = table.shape()[axis],
                  .table_stride = table_strides[axis],
                  .count = values.size(),
                  .axes = {},
                  .along = -1};
  for (auto a = static_cast<int>(rank); a-- > 0;) {
    const IndexAxis next = {values.shape()[a], a == axis ? 0 : table_strides[a], index_strides[a],
                            values.strides()[a]};
    if (next.size == 1) continue;
    const int last = static_cast<int>(job.axes.size()) - 1;
    if (a != axis && last > job.along && continues(job.axes.back(), next)) {
      job.axes.back().size *= next.size;
      continue;
    }
    if (a == axis) job.along = last + 1;
    job.axes.push_back(next);
  }
  if (job.axes.empty()) job.axes.push_back({1, 0, 0, 0});
  return job;
}

namespace kernels {

Tensor checked_indices(const Tensor& indices, int64_t size) {
  if (indices.device().is_cuda()) return checked_copy(indices, size);
  const Tensor distinct = without_repeats(indices);
  if (needs_no_copy(distinct, size)) return indices;
  return views::broadcast_to(checked_copy(distinct, size), indices.shape());
}

void gather(const Tensor& out, const Tensor& table, int axis, const Tensor& index) {
  run_indexed(IndexJob::kGather, table, axis, index, out);
}

void scatter(const Tensor& table, int axis, const Tensor& index, const Tensor& values) {
  run_indexed(IndexJob::kReplace, table, axis, index, converted(values, table.dtype()));
}

void scatter_add(const Tensor& table, int axis, const Tensor& index, const Tensor& values) {
  run_indexed(IndexJob::kAdd, table, axis, index, converted(values, table.dtype()));
}

bool can_try(const Tensor& indices) {
  return !indices.device().is_cuda() && indices.dtype() == dtype_of<int64_t>();
}

bool try_gather(const Tensor& out, const Tensor& table, int axis, const Tensor& indices) {
  return try_indexed(IndexJob::kGather, table, axis, indices, out);
}

bool try_scatter(const Tensor& table, int axis, const Tensor& indices, const Tensor& values) {
  return try_indexed(IndexJob::kReplace, table, axis, indices, converted(values, table.dtype()));
}

bool try_scatter_add(const Tensor& table, int axis, const Tensor& indices, const Tensor& values) {
  return try_indexed(IndexJob::kAdd, table, axis, indices, converted(values, table.dtype()));
}

}  // namespace kernels
}  // namespace opforge
