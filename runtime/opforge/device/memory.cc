#include "opforge/device/memory.h"

#include <atomic>
#include <exception>

#include "opforge/device/cpu_cache.h"
#include "opforge/device/gpu.h"
#include "opforge/device/gpu_storage.h"
#include "opforge/device/stream.h"

namespace opforge {
namespace {

class BuiltInAllocator final : public Allocator {
 public:
  void* allocate(size_t bytes, const Stream& stream) override {
    if (!stream.device().is_cuda()) return cpu_cache::allocate(bytes);
    return Gpu::get(stream.device().index).allocate(bytes, stream.handle());
  }

  void release(void* data, size_t bytes, const Stream& stream) noexcept override {
    if (!stream.device().is_cuda()) return cpu_cache::release(data, bytes);
    Gpu::get(stream.device().index).release(data, stream.handle());
  }
};

std::atomic<Allocator*> lent_allocators[2];
thread_local const AllocatorScope* innermost_allocator = nullptr;

class CpuStorage final : public Storage {
 public:
  explicit CpuStorage(size_t bytes) : allocator_(current_allocator(Device::cpu())), bytes_(bytes) {
    if (bytes > 0) data_ = allocator_.allocate(bytes, Stream::current(Device::cpu()));
  }

  ~CpuStorage() override {
    if (data_ != nullptr) allocator_.release(data_, bytes_, Stream::current(Device::cpu()));
  }

  bool is_borrowed() const override { return false; }
  void* data() const { return data_; }

 private:
  Allocator& allocator_;
  size_t bytes_;
  void* data_ = nullptr;
};

// Holds a few elements itself, which saves a tiny op one of its two allocations.
struct SmallStorage final : Storage {
  static constexpr int64_t kBytes = 256;

  SmallStorage() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the bytes.
  bool is_borrowed() const override { return false; }

  alignas(16) std::byte bytes[kBytes];
};

// The cache may hold the memory that even a storage's own few bytes need.
template <class Kind, class... Arguments>
std::shared_ptr<Kind> make_storage(const Arguments&... arguments) {
  // Under dlopen, glibc allocates a thread's exception state at its first use, and aborts if it
  // cannot. So that use must come before the first std::bad_alloc.
  static_cast<void>(std::current_exception());
  try {
    return std::make_shared<Kind>(arguments...);
  } catch (const std::bad_alloc&) {
    cpu_cache::clear();
    return std::make_shared<Kind>(arguments...);
  }
}

}  // namespace

Allocator& current_allocator(Device device) {
  for (const AllocatorScope* scope = innermost_allocator; scope != nullptr; scope = scope->outer_) {
    if (scope->device_ == device) return scope->allocator_;
  }
  static auto* built_in = new BuiltInAllocator;  // Tensors may outlive static destructors.
  Allocator* lent = lent_allocators[static_cast<int>(device.type)];
  return lent != nullptr ? *lent : *built_in;
}

AllocatorScope::AllocatorScope(Device device, Allocator& allocator)
    : device_(device), allocator_(allocator), outer_(std::exchange(innermost_allocator, this)) {}

AllocatorScope::~AllocatorScope() { innermost_allocator = outer_; }

void set_allocator(DeviceType type, Allocator* allocator) {
  lent_allocators[static_cast<int>(type)] = allocator;
}

void release_cached_memory(Device device) {
  if (!device.is_cuda()) return cpu_cache::clear();
  Gpu& gpu = Gpu::get(device.index);
  if constexpr (OPFORGE_WITH_CUDA) retry_releases();
  gpu.release_cached_memory();
}

Tensor allocate(const Shape& shape, DType dtype, Device device) {
  // A bad shape or dtype takes no memory; the Tensor constructor refuses it.
  const int64_t count = element_count(shape);
  const int64_t bytes = count > 0 && dtype.defined() ? count * dtype.bytes() : 0;
  if (bytes <= SmallStorage::kBytes && device == Device::cpu() && lent_allocators[0] == nullptr) {
    auto storage = make_storage<SmallStorage>();
    void* data = storage->bytes;
    return {std::move(storage), data, dtype, shape, contiguous_strides(shape), device};
  }
  if (device.is_cuda()) {
    Gpu::get(device.index);  // An empty tensor needs its device too.
    if constexpr (OPFORGE_WITH_CUDA) return allocate_on_gpu(shape, dtype, device, bytes);
  }
  auto storage = make_storage<CpuStorage>(bytes);
  void* data = storage->data();
  return {std::move(storage), data, dtype, shape, contiguous_strides(shape), device};
}

Tensor allocate(const Shape& shape, DType dtype, Device device, const Ints& order) {
  Shape sorted;
  for (const int64_t axis : order) sorted.push_back(shape[axis]);
  const Tensor dense = allocate(sorted, dtype, device);
  Strides strides(shape.size(), 0);
  for (size_t i = 0; i < order.size(); ++i) strides[order[i]] = dense.strides()[i];
  return dense.as_strided(shape, std::move(strides));
}

void give_memory(Tensor& target) {
  if (!target.has_data()) target = allocate(target.shape(), target.dtype(), target.device());
}

}  // namespace opforge
