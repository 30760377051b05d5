// Stream-ordered allocation, and copies.
#include <sys/mman.h>

#include <algorithm>
#include <bit>
#include <map>

#include "address_space.h"
#include "streams.h"

namespace emulator {

struct Pool {
  // A freed block. Its own stream may have it again at once, and others when the free has run.
  struct Spare {
    char* data;
    uint64_t stream;
    WorkPtr free;
  };

  int device;
  std::map<size_t, std::vector<Spare>> spare = {};  // By the size of the block.
};

namespace {

constexpr size_t kBytesPerDevice = size_t{16} << 30;
constexpr size_t kPage = 4096;

struct Allocation {
  Pool* pool;
  size_t bytes;
  uint64_t capture;  // The one whose graph owns it, or 0.
};

auto* const allocations = new std::map<void*, Allocation>;
size_t allocated_bytes[kDevices] = {};

// With room after it, so that an access just past the end meets no neighbour.
size_t block_size(size_t bytes) { return std::max(std::bit_ceil(bytes + kGranule), kPage); }

char* take_block(Pool& pool, size_t size, const Stream& stream) {
  std::vector<Pool::Spare>& spare = pool.spare[size];
  const auto found = std::find_if(spare.rbegin(), spare.rend(), [&](const Pool::Spare& block) {
    return block.stream == stream.id || block.free->is_done;
  });
  if (stream.capture || found == spare.rend()) return take_addresses(pool.device, size);
  char* data = found->data;
  spare.erase(std::prev(found.base()));
  return data;
}

void require_ready(int device, const void* address, size_t bytes) {
  require(device < 0 || touch_range(device, address, bytes), cudaErrorIllegalAddress,
          "a copy touches device memory that is not allocated");
}

// The host's memory is read or written as late as the device's. CUDA promises no more.
void queue_copy(Stream& stream, void* to, const void* from, size_t bytes) {
  enqueue(stream, [=] {
    require_ready(space.device_of(to), to, bytes);
    require_ready(space.device_of(from), from, bytes);
    std::memcpy(to, from, bytes);
  });
}

}  // namespace
}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace)

cudaError_t cudaMemPoolCreate(cudaMemPool_t* pool, const cudaMemPoolProps* properties) {
  return call([&] {
    require_unsafe_calls_allowed();
    require_device(properties->location.id);
    *pool = new Pool{properties->location.id};
  });
}

// These pools always keep what is freed.
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t /*pool*/, cudaMemPoolAttr /*attribute*/,
                                    void* /*value*/) {
  return potentially_unsafe_call();
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t /*bytes_to_keep*/) {
  return call([&] {
    require_unsafe_calls_allowed();
    for (const auto& [size, blocks] : pool->spare) {
      for (const Pool::Spare& block : blocks) {
        if (block.free->is_done) madvise(block.data, size, MADV_DONTNEED);
      }
    }
  });
}

cudaError_t cudaMallocFromPoolAsync(void** data, size_t bytes, cudaMemPool_t pool,
                                    cudaStream_t stream) {
  return call([&] {
    Stream& found = find_stream(stream);
    if (!found.capture) require_unsafe_calls_allowed();
    const bool fits = bytes <= kBytesPerDevice - allocated_bytes[pool->device];
    char* block = fits ? take_block(*pool, block_size(bytes), found) : nullptr;
    require(block != nullptr, cudaErrorMemoryAllocation, "out of memory");
    enqueue(found, [block, bytes] {
      require(!space.touch(block, 1), cudaErrorInvalidValue,
              "a graph was launched again before its allocations were freed");
      set_allocated(block, bytes, true);
    });
    allocated_bytes[pool->device] += bytes;
    (*allocations)[*data = block] = {pool, bytes, found.capture ? found.capture->id : 0};
  });
}

cudaError_t cudaFreeAsync(void* data, cudaStream_t stream) {
  return call([&] {
    Stream& found = find_stream(stream);
    require(allocations->contains(data), cudaErrorInvalidValue, "the address is no allocation");
    const Allocation freed = allocations->at(data);
    if (!found.capture) {
      require_unsafe_calls_allowed();
    } else if (freed.capture == 0) {
      invalidate(*found.capture, cudaErrorInvalidValue,
                 "only a graph's allocation can be freed in a capture");
    }
    auto* block = static_cast<char*>(data);
    const WorkPtr free = enqueue(found, [=] { set_allocated(block, freed.bytes, false); });
    allocations->erase(data);
    allocated_bytes[freed.pool->device] -= freed.bytes;
    // A graph keeps its addresses.
    if (freed.capture != 0) return;
    freed.pool->spare[block_size(freed.bytes)].push_back({block, found.id, free});
  });
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned /*flags*/) {
  return call([&] {
    require_unsafe_calls_allowed();
    *data = std::memset(new char[bytes], kPoison, bytes);
    add_mapped(*data, bytes);
  });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  return call([&] {
    Stream& found = find_stream(stream);
    for (const int device : {space.device_of(to), space.device_of(from)}) {
      require(device < 0 || device == found.device, cudaErrorInvalidValue,
              "the stream's device has no access to the other device's pool");
    }
    queue_copy(found, to, from, bytes);
  });
}

cudaError_t cudaMemcpyPeerAsync(void* to, int to_device, const void* from, int from_device,
                                size_t bytes, cudaStream_t stream) {
  return call([&] {
    require(space.device_of(to) == to_device && space.device_of(from) == from_device,
            cudaErrorInvalidValue, "an address is not on the device that is named");
    queue_copy(find_stream(stream), to, from, bytes);
  });
}
