// Puts a case's tensors into memory, with the test's own index arithmetic.
//
//   fresh       contiguous inputs; the op allocates, and gets only shapes where it reads no more
//   contiguous  given outputs, here and below
//   misaligned  a few elements past an aligned address, each tensor differently
//   strided     every second element, on the last axes
//   reversed    negative strides
//   transposed  the first input and the outputs are column-major
//   broadcast   inputs with zero strides
//   in_place    an output is an input
//   overlapping the first output runs backwards through an input's memory
//   unwritable  the last output is read-only, or has zero strides, and must be refused
//   threads     one thread and three must give the same bits
//   inferred    no data: shapes, with and without unknown dimensions
//   refused     calls that must throw
#pragma once

#include <string>
#include <vector>

#include "opforge/core/tensor.h"

namespace opforge::matrix {

// A tensor within a buffer whose every other byte is a guard.
class Placed {
 public:
  // `values` are row-major and of the shape `distinct`; null leaves guard bytes everywhere.
  // `ordinal` numbers the inputs from 1, and is 0 for an output.
  Placed(DType dtype, const Shape& shape, const Shape& distinct, const char* values,
         const std::string& layout, int ordinal, Device device);

  const Tensor& tensor() const { return tensor_; }

  // The elements in row-major order. Sets `guards_intact`.
  std::string read(bool& guards_intact) const;
  bool unchanged() const;

 private:
  std::string download() const;

  std::string initial_;
  int64_t origin_ = 0;  // Of element zero, in elements.
  Tensor buffer_;
  Tensor tensor_;
};

// The elements of a tensor that an op allocated, or of a view that it returned.
std::string row_major_bytes(const Tensor& tensor);

}  // namespace opforge::matrix
