#pragma once

#include <cstdint>

#include "opforge/core/macros.h"

namespace opforge {

// What a window shows outside its source, named as in numpy.pad.
enum class Edge : uint8_t { kConstant, kReflect, kSymmetric, kEdge, kWrap };

// The coordinate in [0, size) that `coordinate` shows, or -1 for the fill value.
OPFORGE_INLINE int64_t source_coordinate(Edge edge, int64_t coordinate, int64_t size) {
  if (coordinate >= 0 && coordinate < size) return coordinate;
  if (edge == Edge::kConstant) return -1;
  if (edge == Edge::kEdge || size == 1) return coordinate < 0 ? 0 : size - 1;
  const int64_t period = edge == Edge::kWrap ? size : 2 * size - (edge == Edge::kReflect ? 2 : 0);
  int64_t phase = coordinate < 0 ? coordinate + period : coordinate;
  if (phase >= period) phase -= period;
  if (phase < 0 || phase >= period) phase = (phase % period + period) % period;  // Rare, and slow.
  return phase < size ? phase : period - phase - (edge == Edge::kReflect ? 0 : 1);
}

}  // namespace opforge
