// Finds the element-wise ops of a graph that run as one cpu::Chain.
#pragma once

#include "opforge/graph/recording.h"

namespace opforge::graphs {

struct Fusion {
  size_t first = 0;  // The positions of its first and last maps. Only views lie between its maps.
  size_t last = 0;
  Values outputs;                         // All have the same shape and strides.
  std::vector<const Storage*> transient;  // Of the outputs that nothing after it needs.
};

struct Layout;

// Gives each transient value in `layout` a storage of its own, by which the chain knows it.
std::vector<Fusion> fuse(const Recording& recording, Layout& layout);

}  // namespace opforge::graphs
