// Runs a kernel with subscripts on one tile of its rows after another. So a value for each pair of
// rows and columns, such as attention's scores, needs room for a tile only.
#pragma once

#include "opforge/core/function_ref.h"
#include "opforge/core/tensor.h"

namespace opforge::subscripts {

struct Tile {
  // The part of a tensor that lies in `batch`. `named` of its axes follow those of `...`.
  Tensor of(const Tensor& x, int named) const;

  Shape batch;
  Ints batch_first;
  Ints first;  // By tiled index.
  Ints count;
};

// Some elements of a tensor along an axis, which counts from the end.
Tensor part_of(const Tensor& x, int axis, int64_t first, int64_t count);

struct Tiling {
  const Shape& batch;
  Ints sizes;       // Of the tiled indices. The innermost is last.
  int independent;  // Tiles along the others add to the same elements, so they run in order.
  double scratch;   // Elements, for each point of the batch and the indices.
  Device device;
};

// The tiles depend on the shapes alone.
void in_tiles(const Tiling& tiling, FunctionRef<void(const Tile&)> body);

}  // namespace opforge::subscripts
