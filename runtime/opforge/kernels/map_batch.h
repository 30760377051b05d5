// Runs the maps of many small calls in one parallel loop, or in one launch.
#pragma once

#include <list>

#include "opforge/kernels/map_queue.h"

namespace opforge {

// No call may write what another reads or writes. Nothing runs if it is destroyed before run().
class MapBatch final : MapQueue {
 public:
  // What follows belongs to another call.
  void next_call() { calls_.emplace_back(); }
  void run();

 private:
  using Maps = std::list<WaitingMap>;

  void take(const MapJob& job) override { calls_.back().emplace_back(job); }
  void interrupt(FunctionRef<void()> work) override;

  std::vector<Maps> calls_;
};

}  // namespace opforge
