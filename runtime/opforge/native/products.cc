#include "opforge/native/products.h"

namespace opforge::native {

Matrix matrix_of(const Tensor& x, bool has_rows, bool has_columns) {
  Matrix matrix = {static_cast<std::byte*>(x.data()), x.dtype().bytes(), 1, 1, 0, 0};
  size_t axis = x.ndim();
  if (has_columns) {
    matrix.columns = x.shape()[--axis];
    matrix.column_stride = x.strides()[axis];
  }
  if (has_rows) {
    matrix.rows = x.shape()[--axis];
    matrix.row_stride = x.strides()[axis];
  }
  return matrix;
}

namespace {

// `depth` counts the batch axes from the innermost one.
int64_t batch_stride(const Tensor& operand, size_t depth) {
  if (operand.ndim() < depth + 3) return 0;
  const size_t axis = operand.ndim() - depth - 3;
  return operand.shape()[axis] == 1 ? 0 : operand.strides()[axis];
}

bool continues(const BatchAxis& inner, const BatchAxis& outer) {
  return outer.a == inner.a * inner.size && outer.b == inner.b * inner.size &&
         outer.y == inner.y * inner.size;
}

// Makes `count` matrices, `stride` apart, one taller matrix. False if a BLAS could not take that.
bool stack(Matrix& matrix, int64_t count, int64_t stride) {
  if (matrix.rows == 1) {
    matrix.row_stride = stride;
  } else if (stride != matrix.rows * matrix.row_stride) {
    return false;
  }
  matrix.rows *= count;
  return matrix.suits_blas();
}

bool absorb(Product& product, const BatchAxis& axis) {
  if (axis.a != 0 && axis.b != 0) return false;
  const bool as_rows = axis.b == 0;
  Product taller = as_rows ? product : product.transposed();
  if (!stack(taller.a, axis.size, as_rows ? axis.a : axis.b)) return false;
  if (!stack(taller.y, axis.size, axis.y)) return false;
  product = as_rows ? taller : taller.transposed();
  return true;
}

}  // namespace

Products::Products(const Tensor& x1, const Tensor& x2, const Tensor& y) : dtype(x1.dtype()) {
  const bool has_rows = x1.ndim() > 1;
  const bool has_columns = x2.ndim() > 1;
  first = {matrix_of(x1, has_rows, true), matrix_of(x2, true, has_columns),
           matrix_of(y, has_rows, has_columns)};
  const size_t rank = y.ndim() - size_t{has_rows} - size_t{has_columns};
  for (size_t depth = 0; depth < rank; ++depth) {
    const size_t index = rank - 1 - depth;
    const BatchAxis axis = {y.shape()[index], batch_stride(x1, depth), batch_stride(x2, depth),
                            y.strides()[index]};
    if (axis.size == 1 || absorb(first, axis)) continue;
    if (!batch.empty() && continues(batch.back(), axis)) {
      batch.back().size *= axis.size;
    } else {
      batch.push_back(axis);
    }
  }
}

int64_t Products::count() const {
  int64_t count = 1;
  for (const BatchAxis& axis : batch) count *= axis.size;
  return count;
}

Product Products::operator[](int64_t index) const {
  BatchAxis offset = {};
  for (const BatchAxis& axis : batch) {
    const int64_t outer = index < axis.size ? 0 : index / axis.size;
    const int64_t position = index - outer * axis.size;
    offset.a += position * axis.a;
    offset.b += position * axis.b;
    offset.y += position * axis.y;
    index = outer;
  }
  return {first.a.moved(offset.a), first.b.moved(offset.b), first.y.moved(offset.y)};
}

}  // namespace opforge::native
