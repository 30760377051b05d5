// The ops that multiply matrices. Floats become a contraction, and integers have loops of their
// own.
#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/kernels/walk.h"
#include "opforge/native/contraction.h"
#include "opforge/native/cuda/backend.h"
#include "opforge/native/native.h"
#include "opforge/native/plain_products.h"
#include "opforge/rules/rules.h"

namespace opforge::native {
namespace {

constexpr double kTinyWork = 256;  // Up to here a plain loop is done before a plan is made.

// A matrix that is broadcast along a batch axis is converted once.
Tensor converted(const Tensor& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  Shape shape = x.shape();
  for (size_t axis = 0; axis + 2 < x.ndim(); ++axis) {
    if (x.strides()[axis] == 0) shape[axis] = 1;
  }
  const Tensor copy = kernels::dense_copy(x.as_strided(shape, x.strides()), dtype);
  return copy.as_strided(x.shape(), broadcast_strides(copy, x.ndim()));
}

// Its size and its stride, counted from the end. An axis that is missing or of size 1 has none.
Pair axis_of(const Tensor& x, int64_t depth) {
  if (depth >= std::ssize(x.shape()) || x.shape().end()[-1 - depth] == 1) return {1, 0};
  return {x.shape().end()[-1 - depth], x.strides().end()[-1 - depth]};
}

// The sums also run over the batch axes along which y is broadcast.
void contract_matrices(const Tensor& a, const Tensor& b, const Tensor& y) {
  Contraction job = {.type = compute_type(y.dtype()), .device = y.device()};
  job.set(kLeft, a);
  job.set(kRight, b);
  job.set(kResult, y);
  const int has_rows = a.ndim() > 1 ? 1 : 0;
  const int has_columns = b.ndim() > 1 ? 1 : 0;
  const auto add = [&](Pair left, Pair right, Pair result) {
    const int64_t size = std::max({left.first, right.first, result.first});
    job.axes.push_back({size, {left.second, right.second, result.second, 0}});
  };
  const Pair none = {1, 0};
  add(axis_of(a, 0), axis_of(b, has_columns), none);
  if (has_columns != 0) add(none, axis_of(b, 0), axis_of(y, 0));
  if (has_rows != 0) add(axis_of(a, 1), none, axis_of(y, has_columns));
  for (size_t depth = 0; depth + 2 < std::max({a.ndim(), b.ndim(), y.ndim()}); ++depth) {
    add(axis_of(a, depth + 2), axis_of(b, depth + 2), axis_of(y, depth + has_rows + has_columns));
  }
  contract(std::move(job));
}

void multiply_floats(const Tensor& a, const Tensor& b, const Tensor& y) {
  const DType sums = compute_type(y.dtype());
  if (suits(y.dtype(), sums)) return contract_matrices(a, b, y);
  const Tensor wide = allocate(y.shape(), sums, y.device());
  contract_matrices(converted(a, sums), converted(b, sums), wide);
  kernels::copy(y, wide);
}

void multiply_exactly(const Products& products, Device device) {
  if constexpr (OPFORGE_WITH_CUDA) {
    if (device.is_cuda()) return multiply_with_grid(products, device);
  }
  multiply_with_loops(products);
}

// Whether there is anything to multiply. If not, the output is complete.
bool prepare_output(const Call& call) {
  Tensor& y = call.output(0);
  give_memory(y);
  if (y.size() > 0 && call.input(0).size() > 0 && call.input(1).size() > 0) return true;
  kernels::fill(y, 0);
  return false;
}

}  // namespace

void matrix_product(const Call& call) {
  if (!prepare_output(call)) return;
  const Tensor& y = call.output(0);
  const Tensor a = converted(call.input(0), y.dtype());
  const Tensor b = converted(call.input(1), y.dtype());
  const double work = static_cast<double>(y.size()) * static_cast<double>(a.shape().back());
  const bool is_tiny = work <= kTinyWork && !y.device().is_cuda() && !y.dtype().is_narrow();
  if (y.dtype().is_float() && !is_tiny) return multiply_floats(a, b, y);
  multiply_exactly(Products(a, b, y), y.device());
}

void summed_matrix_product(const Call& call) {
  if (!prepare_output(call)) return;
  const Tensor& y = call.output(0);
  multiply_floats(converted(call.input(0), y.dtype()), converted(call.input(1), y.dtype()), y);
}

}  // namespace opforge::native
