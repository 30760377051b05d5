// Products as calls of a column-major, strided, batched GEMM.
#pragma once

#include "opforge/native/products.h"

namespace opforge::native {

struct GemmOperand {
  void* data;
  bool transposed;
  int64_t leading_dimension;
  int64_t batch_stride;
};

// c = a b, of shapes (m, n), (m, k) and (k, n), `count` times. c is never transposed.
struct GemmCall {
  int64_t m;
  int64_t n;
  int64_t k;
  int64_t count;
  GemmOperand a;
  GemmOperand b;
  GemmOperand c;
};

inline GemmOperand gemm_operand(const Matrix& matrix, int64_t batch_stride) {
  const Matrix flipped = matrix.transposed();
  return {matrix.data, !flipped.is_row_major(), flipped.leading_dimension(), batch_stride};
}

// Removes the longest batch axis that runs upwards in memory, which one call can cover.
inline BatchAxis take_longest_axis(Products& products) {
  BatchAxis longest = {1, 0, 0, 0};
  size_t index = 0;
  for (size_t i = 0; i < products.batch.size(); ++i) {
    const BatchAxis& axis = products.batch[i];
    if (axis.size > longest.size && std::min({axis.a, axis.b, axis.y}) >= 0) {
      longest = axis;
      index = i;
    }
  }
  if (longest.size > 1) products.batch.erase(index);
  return longest;
}

template <class Gemm>
void plan_gemm(Products products, Gemm gemm) {
  BatchAxis axis = take_longest_axis(products);
  const bool flips = !products.first.y.transposed().is_row_major();
  if (flips) std::swap(axis.a, axis.b);
  for (int64_t index = 0; index < products.count(); ++index) {
    const Product product = flips ? products[index].transposed() : products[index];
    gemm(GemmCall{product.m(), product.n(), product.k(), axis.size, gemm_operand(product.a, axis.a),
                  gemm_operand(product.b, axis.b), gemm_operand(product.y, axis.y)});
  }
}

}  // namespace opforge::native
