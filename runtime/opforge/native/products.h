// A batch of matrix products as cuBLAS and the plain loops see it: pointers, sizes and strides.
#pragma once

#include <cstddef>

#include "opforge/core/tensor.h"

namespace opforge::native {

struct Matrix {
  std::byte* data;
  int64_t element_bytes;
  int64_t rows;
  int64_t columns;
  int64_t row_stride;  // In elements. The stride of an axis of size 1 means nothing.
  int64_t column_stride;

  template <class T>
  OPFORGE_INLINE T* at(int64_t row, int64_t column) const {
    return reinterpret_cast<T*>(data) + row * row_stride + column * column_stride;
  }

  Matrix transposed() const {
    return {data, element_bytes, columns, rows, column_stride, row_stride};
  }
  Matrix moved(int64_t elements) const {
    Matrix result = *this;
    result.data += elements * element_bytes;
    return result;
  }
  Matrix row_range(int64_t begin, int64_t end) const {
    Matrix result = moved(begin * row_stride);
    result.rows = end - begin;
    return result;
  }
  Matrix column_range(int64_t begin, int64_t end) const {
    return transposed().row_range(begin, end).transposed();
  }

  // A BLAS takes rows, or columns, that are each contiguous and follow one another upwards.
  bool is_row_major() const {
    return (columns == 1 || column_stride == 1) && (rows == 1 || row_stride >= columns);
  }
  bool suits_blas() const { return is_row_major() || transposed().is_row_major(); }
  int64_t leading_dimension() const {
    if (is_row_major()) return rows == 1 ? columns : row_stride;
    return columns == 1 ? rows : column_stride;
  }
};

// The tensor's last axes. A vector lacks one of the two, and a dot product's result lacks both.
Matrix matrix_of(const Tensor& x, bool has_rows = true, bool has_columns = true);

// y = a b, of shapes (m, n), (m, k) and (k, n). None is empty.
struct Product {
  Matrix a;
  Matrix b;
  Matrix y;

  int64_t m() const { return y.rows; }
  int64_t n() const { return y.columns; }
  int64_t k() const { return a.columns; }
  // Multiplications. With broadcast operands their number may not fit an integer.
  double work() const { return static_cast<double>(m() * n()) * static_cast<double>(k()); }

  // The same values in the same places, with the parts of rows and columns exchanged.
  Product transposed() const { return {b.transposed(), a.transposed(), y.transposed()}; }
  Product row_range(int64_t begin, int64_t end) const {
    return {a.row_range(begin, end), b, y.row_range(begin, end)};
  }
  Product column_range(int64_t begin, int64_t end) const {
    return {a, b.column_range(begin, end), y.column_range(begin, end)};
  }
  // Some of the terms of every sum.
  Product term_range(int64_t begin, int64_t end) const {
    return {a.column_range(begin, end), b.row_range(begin, end), y};
  }
};

// Its size, and each operand's stride.
struct BatchAxis {
  int64_t size;
  int64_t a;
  int64_t b;
  int64_t y;
};

struct Products {
  // From matmul's operands and result, which are not empty. Batch axes along
  // which only one operand varies become more rows or columns, where strides allow.
  Products(const Tensor& x1, const Tensor& x2, const Tensor& y);

  int64_t count() const;
  Product operator[](int64_t index) const;

  DType dtype;  // Of the factors. The result has that, or for cuBLAS float32.
  Product first;
  SmallVector<BatchAxis, 4> batch;  // Innermost first, and as few as possible.
};

}  // namespace opforge::native
