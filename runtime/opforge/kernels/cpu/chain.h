// Runs a graph's neighbouring maps tile by tile, so that all but the first find their operands in
// the cache. Each element gets the same operations as it would map by map, and so the same bits.
#pragma once

#include <list>

#include "opforge/kernels/map_queue.h"

namespace opforge::cpu {

class Chain final : MapQueue {
 public:
  // Below this the elements stay in the cache anyway.
  static constexpr int64_t kFewestElements = 32768;

  // For maps over tensors that are laid out as `like`. Nothing else reads the `transient` storages,
  // and their elements may never reach them.
  Chain(const Tensor& like, std::span<const Storage* const> transient);

  void run();

 private:
  void take(const MapJob& job) override;
  void interrupt(FunctionRef<void()> work) override;
  void run_range(int64_t begin, int64_t end) const;

  Shape elements_;
  Ints axes_;
  std::span<const Storage* const> transient_;
  std::list<WaitingMap> waiting_;
};

}  // namespace opforge::cpu
