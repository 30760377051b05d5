// Some calls of a composition, which the generator has spliced into one kernel. That has their
// meaning only if the tensors line up as it assumed. If they do not, the calls are made one by one.
#pragma once

#include "opforge/autograd/composition.h"
#include "opforge/bodies/lined_up.h"

namespace opforge::composition {

// The body of a fused op passes tensors through these, to say what the kernel assumes of them.
// It has whole rows.
Tensor whole_rows(const Tensor& x);
// It has one value for each row: with the axes of the rows at size 1, or without them.
Tensor kept_rows(const Tensor& x);
Tensor squeezed_rows(const Tensor& x);

// Whether all inputs of a fused map broadcast to the one shape of its outputs.
bool is_one_map(const Call& call, const Op& forward);

// The elements of a fused kernel with rows.
class FusedRows {
 public:
  // The masks have a bit for each input that lacks the axes of the rows, and for each output that
  // has one value for each row. `call` may be of the backward op.
  FusedRows(const Call& call, const Op& forward, Body body, const std::optional<Ints>& axes,
            uint32_t squeezed_inputs, uint32_t reduced_outputs);

  bool fits() const { return fits_; }
  const Call& call() const { return lined_up_.call(); }
  const Shape& elements() const { return elements_; }

 private:
  bool line_up(size_t inputs, uint32_t squeezed_inputs);

  body::LinedUp lined_up_;
  Shape elements_;
  Shape kept_;
  Shape squeezed_;
  uint32_t axes_ = 0;
  bool fits_ = false;
};

// For the shape rule of what the kernel saves. It is [] where the inputs do not line up.
Shape fused_kept_shape(const Call& call, size_t inputs, const std::optional<Ints>& axes,
                       uint32_t squeezed_inputs);

}  // namespace opforge::composition
