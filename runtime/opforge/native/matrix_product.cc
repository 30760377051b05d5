// Brings the operands into a dtype and a layout that some backend takes, copying as few as it can.
#include "opforge/core/views.h"
#include "opforge/dispatch/bodies.h"
#include "opforge/native/blas.h"
#include "opforge/native/cuda/backend.h"
#include "opforge/native/native.h"
#include "opforge/native/product_loops.h"

namespace opforge::native {
namespace {

constexpr double kTinyWork = 64;  // Up to here a plain loop is done before a BLAS has started.
constexpr int64_t kFewRows = 32;

// cuBLAS reads float16 and bfloat16 as they are, and accumulates in float32.
DType working_type(DType dtype, Device device) {
  const bool is_half = dtype.repr() == Repr::kFloat16 || dtype.repr() == Repr::kBfloat16;
  const DType compute = compute_type(dtype);
  return device.is_cuda() && is_half && compute == dtype_of<float>() ? dtype : compute;
}

// A matrix that is broadcast along a batch axis is copied once.
Tensor dense_operand(const Tensor& x, DType dtype) {
  Shape shape = x.shape();
  for (size_t axis = 0; axis + 2 < x.ndim(); ++axis) {
    if (x.strides()[axis] == 0) shape[axis] = 1;
  }
  return kernels::dense_copy(x.as_strided(shape, x.strides()), dtype);
}

Tensor converted(const Tensor& x, DType dtype) {
  return x.dtype() == dtype ? x : dense_operand(x, dtype);
}

// Whether a batch of few rows each, which cannot be stacked where it lies, meets one wide matrix.
// Copying the rows then costs less than reading that matrix once for each product.
bool repays_stacking(const Products& products) {
  const auto shares_b = [](const BatchAxis& axis) { return axis.b == 0; };
  return !products.batch.empty() && products.first.m() < kFewRows &&
         products.first.n() >= kFewRows &&
         std::all_of(products.batch.begin(), products.batch.end(), shares_b);
}

void run_library(const Products& products, Device device) {
  if constexpr (OPFORGE_WITH_CUDA) {
    if (device.is_cuda()) return multiply_with_cublas(products, device);
  }
  multiply_with_blas(products);
}

void run_loops(const Products& products, Device device) {
  if constexpr (OPFORGE_WITH_CUDA) {
    if (device.is_cuda()) return multiply_with_grid(products, device);
  }
  multiply_with_loops(products);
}

// All three have one dtype.
void multiply(const Tensor& a, const Tensor& b, const Tensor& y) {
  const Products products(a, b, y);
  const Product& first = products.first;
  const DType dtype = y.dtype();
  const Device device = y.device();
  if (!dtype.is_float() || (!device.is_cuda() && first.work() <= kTinyWork)) {
    return run_loops(products, device);
  }
  const bool stacks = repays_stacking(products);
  const bool keeps_a = first.a.suits_blas() && (!stacks || a.is_contiguous());
  const bool keeps_b = first.b.suits_blas();
  const bool keeps_y = first.y.suits_blas() && (!stacks || y.is_contiguous());
  if (keeps_a && keeps_b && keeps_y) return run_library(products, device);
  const Tensor left = keeps_a ? a : dense_operand(a, dtype);
  const Tensor right = keeps_b ? b : dense_operand(b, dtype);
  const Tensor result = keeps_y ? y : allocate(y.shape(), dtype, device);
  run_library(Products(left, right, result), device);
  if (!keeps_y) kernels::copy(y, result);
}

// Into the call's output.
void multiply_promoted(const Tensor& x1, const Tensor& x2, const Call& call) {
  Tensor& y = call.output(0);
  body::give_memory(y);
  if (y.size() == 0) return;
  if (x1.size() == 0) return kernels::fill(y, 0);
  const DType dtype = call.types[0];
  const DType working = working_type(dtype, call.device);
  if (x1.dtype() == working && x2.dtype() == working && dtype == working) {
    return multiply(x1, x2, y);
  }
  // By way of the promoted dtype, which may round an integer.
  const Tensor a = converted(converted(x1, dtype), working);
  const Tensor b = converted(converted(x2, dtype), working);
  if (dtype == working) return multiply(a, b, y);
  const Tensor sums = allocate(y.shape(), working, call.device);
  multiply(a, b, sums);
  kernels::copy(y, sums);
}

// The matrices of `x`, with the batch axes that `result` sums over moved into the inner dimension,
// which is the last axis of a left operand and the last but one of a right one.
Tensor with_sums_inside(const Tensor& x, const Shape& batch, const Shape& result, bool is_left) {
  const auto rank = std::ssize(batch);
  Shape spread = rule::broadcast(x.shape(), Shape(rank + 2, 1));
  Ints order;
  Ints summed;
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (result[axis] == 1) spread[axis] = batch[axis];
    (result[axis] == 1 ? summed : order).push_back(axis);
  }
  if (is_left) order.push_back(rank);
  order.append(summed.begin(), summed.end());
  if (!is_left) order.push_back(rank);
  order.push_back(rank + 1);
  Shape shape = spread;
  for (const int64_t axis : summed)
    shape[is_left ? rank + 1 : rank] *= std::exchange(shape[axis], 1);
  const Tensor moved = views::permute(views::broadcast_to(x, spread), order);
  const std::optional<Tensor> view = views::reshape(moved, shape);
  return view ? *view
              : kernels::dense_copy(moved, x.dtype()).as_strided(shape, contiguous_strides(shape));
}

}  // namespace

void matrix_product(const Call& call) { multiply_promoted(call.input(0), call.input(1), call); }

void multiply_matrices(const Tensor& a, const Tensor& b, const Tensor& y) {
  a.size() == 0 ? kernels::fill(y, 0) : multiply(a, b, y);
}

void summed_matrix_product(const Call& call) {
  const Shape& shape = call.output(0).shape();
  const auto batch_of = [](const Shape& of) { return Shape(of.begin(), of.end() - 2); };
  Shape batch = batch_of(shape);
  for (const int i : {0, 1}) broadcast_with(batch, batch_of(call.input(i).shape()));
  const Shape result = rule::broadcast(batch_of(shape), Shape(batch.size(), 1));
  const auto operand = [&](int i) {
    const Tensor x = with_sums_inside(call.input(i), batch, result, i == 0);
    // Leading axes of size 1 that the output lacks are dropped, and the others broadcast to its
    // own.
    const size_t extra = x.ndim() - shape.size();
    const Tensor trimmed = x.as_strided({x.shape().begin() + extra, x.shape().end()},
                                        {x.strides().begin() + extra, x.strides().end()});
    Shape wanted = batch_of(shape);
    wanted.append(x.shape().end() - 2, x.shape().end());
    return views::broadcast_to(trimmed, wanted);
  };
  multiply_promoted(operand(0), operand(1), call);
}

}  // namespace opforge::native
