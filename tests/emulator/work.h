// Work runs as late as CUDA allows: only when something waits for it, or for work that follows it.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

namespace emulator {

struct Work;
using Action = std::function<void()>;
using WorkPtr = std::shared_ptr<Work>;

// One item of a stream, or one node of a graph.
struct Work {
  int device;
  Action action;               // May be empty.
  std::vector<WorkPtr> after;  // What must run first. A null one is nothing.
  bool is_done = false;
};

// Runs it, and what it depends on, and nothing else. A Failure of an action sticks to its device.
void finish(const WorkPtr& work);

struct Graph {
  std::vector<WorkPtr> nodes;
};

// The nodes that `last` depends on and itself, each after its own dependencies.
std::vector<Work*> in_order(std::span<const WorkPtr> last);

}  // namespace emulator
