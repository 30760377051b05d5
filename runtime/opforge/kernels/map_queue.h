// Lets several maps wait, so that they can run together.
#pragma once

#include <optional>
#include <vector>

#include "opforge/core/function_ref.h"
#include "opforge/kernels/kernel.h"

namespace opforge {

struct MapJob;

// A map with its own copy of the operands and constants, which were its caller's local variables.
class WaitingMap {
 public:
  explicit WaitingMap(const MapJob& job);
  WaitingMap(const WaitingMap&) = delete;
  WaitingMap& operator=(const WaitingMap&) = delete;

  MapJob job() const;

 private:
  std::vector<Tensor> tensors_;
  SmallVector<Source, kMaxOperands> sources_;
  SmallVector<const Tensor*, kMaxOperands> sinks_;
  const Tensor* leader_ = nullptr;
  SmallVector<Scalar, 8> values_;
  std::vector<FloatFormat> formats_;
  std::optional<BoundKernel> kernel_;
};

// While one is open, it takes the maps of the thread that made it.
class MapQueue {
 public:
  MapQueue(const MapQueue&) = delete;
  MapQueue& operator=(const MapQueue&) = delete;

  static MapQueue* open() { return current; }

  virtual void take(const MapJob& job) = 0;
  // Runs other work, after the maps whose results it may read.
  virtual void interrupt(FunctionRef<void()> work) = 0;

 protected:
  MapQueue() { reopen(); }
  ~MapQueue() { close(); }

  static void close() { current = nullptr; }
  void reopen() { current = this; }

 private:
  static constinit thread_local MapQueue* current;
};

}  // namespace opforge
