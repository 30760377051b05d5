// Lets an adapter serve opforge's scratch from another library's allocator.
#include <list>
#include <mutex>
#include <unordered_map>

#include "dlpack.h"
#include "opforge/device/memory.h"
#include "opforge/device/stream.h"
#include "parts.h"

namespace opforge::python {
namespace {

// `allocate(bytes)` gives a DLPack capsule of uint8 on `device`, which is safe to use on the
// current stream. It is never destroyed, as tensors may outlive any Python object.
class LentAllocator final : public Allocator {
 public:
  LentAllocator(Device device, nb::callable allocate)
      : device_(device), allocate_(std::move(allocate)) {}

  void* allocate(size_t bytes, const Stream& /*stream*/) override {
    const nb::gil_scoped_acquire gil;  // A long op has given it up.
    const DTypeInfo* byte = dtype_of<uint8_t>().info();
    Tensor block = from_capsule(allocate_(bytes), {std::span(&byte, 1)});
    void* data = block.data();
    const std::lock_guard lock(mutex_);
    blocks_.emplace(data, std::move(block));
    return data;
  }

  void release(void* data, size_t /*bytes*/, const Stream& /*stream*/) noexcept override {
    std::unique_lock lock(mutex_);
    const auto block = blocks_.extract(data);
    lock.unlock();  // Its deleter may wait for the GIL.
  }

  Device device() const { return device_; }

 private:
  Device device_;
  nb::callable allocate_;
  std::mutex mutex_;
  std::unordered_map<void*, Tensor> blocks_;
};

struct LentMemory {
  LentAllocator* allocator;
};

// One for each `with memory:` that this thread is in.
thread_local std::list<AllocatorScope> open_allocators;

}  // namespace

void bind_lent_memory(nb::module_& module) {
  nb::class_<LentMemory>(module, "LentMemory")
      .def("__init__",
           [](LentMemory* self, nb::handle device, nb::callable allocate) {
             new (self) LentMemory{new LentAllocator(to_device_value(device), std::move(allocate))};
           })
      .def("__enter__",
           [](const LentMemory& self) {
             open_allocators.emplace_back(self.allocator->device(), *self.allocator);
           })
      .def("__exit__", [](const LentMemory& /*self*/, const nb::args& /*exception*/) {
        open_allocators.pop_back();
      });
}

}  // namespace opforge::python
