// Allocating tensors.
#pragma once

#include "opforge/core/tensor.h"

namespace opforge {

class Stream;

// Where tensors and scratch come from. On CUDA, both calls are ordered on the given stream.
class Allocator {
 public:
  Allocator() = default;
  Allocator(const Allocator&) = delete;
  Allocator& operator=(const Allocator&) = delete;
  virtual ~Allocator() = default;

  // At least 16-byte aligned; `bytes` is never 0. Throws when it cannot.
  virtual void* allocate(size_t bytes, const Stream& stream) = 0;
  virtual void release(void* data, size_t bytes, const Stream& stream) noexcept = 0;
};

// Lends an allocator, or with nullptr returns to the built-in one. A tensor goes back to the
// allocator that it came from, which must outlive it.
void set_allocator(DeviceType type, Allocator* allocator);

// Where the calling thread's tensors on `device` come from now.
Allocator& current_allocator(Device device);

// Makes that `allocator`, until the end of the scope. It must outlive the tensors.
class AllocatorScope {
 public:
  AllocatorScope(Device device, Allocator& allocator);
  AllocatorScope(const AllocatorScope&) = delete;
  AllocatorScope& operator=(const AllocatorScope&) = delete;
  ~AllocatorScope();

 private:
  friend Allocator& current_allocator(Device device);
  Device device_;
  Allocator& allocator_;
  const AllocatorScope* outer_;
};

// Gives the memory that the built-in allocator keeps for `device` back to the system.
void release_cached_memory(Device device);

// A C-contiguous tensor whose elements are not set.
Tensor allocate(const Shape& shape, DType dtype, Device device = Device::cpu());

// The same, laid out with axis order[0] outermost.
Tensor allocate(const Shape& shape, DType dtype, Device device, const Ints& order);

// Allocates a tensor that has only a shape so far.
void give_memory(Tensor& target);

}  // namespace opforge
