// Where a graph's values lie, for arguments of one set of shapes and strides.
#pragma once

#include "opforge/graph/fusion.h"
#include "opforge/graph/recording.h"

namespace opforge::graphs {

// Memory that a replay has: first each external, then what it allocates.
struct Block {
  Device device;
  int64_t bytes = 0;
};

struct Place {
  int block = -1;      // None for a value that is only a shape.
  int64_t offset = 0;  // In bytes. An external's are from its first element.
};

struct Layout {
  std::vector<Tensor> tensors;  // By value, with its shape and strides. Not to be read through.
  std::vector<Place> places;
  std::vector<bool> is_view;  // The op that gives it has nothing to do.
  std::vector<Block> blocks;  // To allocate: one for each result, and an arena for each device.
  std::vector<Fusion> fusions;
};

// Runs the graph by ordinary calls, and notes the layouts that they give. Replays keep to those,
// which is why they have the bits of eager calls even where these depend on strides. Intermediate
// values whose lives do not meet share the arena's memory.
Layout run_and_lay_out(const Recording& recording, std::span<const Tensor> externals,
                       std::vector<Tensor>& results);

}  // namespace opforge::graphs
