// Runs several passes over the same elements tile by tile, so that all but the first find their
// operands in the cache. Each element gets the same operations as it would pass by pass, and so the
// same bits.
#pragma once

#include <memory>
#include <span>

#include "opforge/core/function_ref.h"
#include "opforge/core/tensor.h"

namespace opforge {

struct MapJob;
struct ReduceJob;

namespace cpu {

class Passes;

// While one is open, the calling thread's CPU maps and reductions wait for run(). A slab is the
// elements at one index of the leading axes. A pass may read what an earlier one writes only
// within the same slab. Work that cannot be cut into slabs runs at once, after all that waits.
class Chain {
 public:
  // Below this the elements stay in the cache anyway, and a chain does not open.
  static constexpr int64_t kFewestElements = 32768;

  // For a kernel that reduces `elements` to `kept`. The leading axes are those before the first
  // reduced one.
  Chain(const Shape& elements, const Shape& kept, Device device);
  // For maps over tensors that are laid out as `like`, so that a slab is one element. Nothing else
  // reads the `transient` storages, and their elements may never reach them.
  Chain(const Tensor& like, std::span<const Storage* const> transient);
  Chain(const Chain&) = delete;
  Chain& operator=(const Chain&) = delete;
  ~Chain();

  void run();

  // Whether keep() would take no more memory than a tile, for passes over these tensors.
  bool can_keep(std::initializer_list<const Tensor*> operands) const;
  // A transient tensor of the elements, for a costly value that several passes need.
  Tensor keep(DType dtype);

  // The calling thread's, or null.
  static Chain* open() { return open_; }
  void take(const MapJob& job);
  void take(const ReduceJob& job);
  // For any other work.
  void interrupt(FunctionRef<void()> work);

 private:
  static constinit thread_local Chain* open_;
  std::unique_ptr<Passes> passes_;
  bool has_plain_rows_ = false;  // It is open, and no axis after the leading ones is kept.
};

}  // namespace cpu
}  // namespace opforge
