#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "opforge/core/limits.h"
#include "opforge/core/small_vector.h"

namespace opforge {

using Ints = SmallVector<int64_t, 6>;
using Shape = Ints;
using Strides = Ints;  // In elements; zero and negative ones are allowed.
using Pair = std::pair<int64_t, int64_t>;
using Pairs = SmallVector<Pair, 6>;
using Floats = std::vector<double>;

// A dimension that is not known yet. Only shape inference accepts one.
inline constexpr int64_t kUnknown = INT64_MIN;

// The number of elements, or kUnknown. Throws ValueError for a negative dimension, too many axes,
// or a count beyond 2^59, below which no size in bytes overflows.
int64_t element_count(const Shape& shape);

Strides contiguous_strides(const Shape& shape);

// Widens `shape` to what it and `other` broadcast to, or throws ValueError.
void broadcast_with(Shape& shape, const Shape& other);

bool broadcasts_to(const Shape& from, const Shape& to);

// Counts a negative axis from the end; throws ValueError if it is out of range.
int normalize_axis(int64_t axis, size_t rank);

// One bit for each axis; throws ValueError if one is out of range or repeated.
uint32_t axis_mask(const Ints& axes, size_t rank);

constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }

}  // namespace opforge
