#include "address_space.h"

#include <sys/mman.h>

#include <algorithm>
#include <vector>

#include "devices.h"

namespace emulator {
namespace {

int protection_key = -1;  // Without one, nothing is protected.
size_t used[kDevices] = {};
auto* const mapped = new std::vector<std::span<const char>>;

void* reserve(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  require(memory != MAP_FAILED, cudaErrorMemoryAllocation, "the host has no addresses to spare");
  madvise(memory, bytes, MADV_DONTFORK);
  madvise(memory, bytes, MADV_DONTDUMP);
  return memory;
}

void reserve_space() {
  constexpr size_t kBytes = kDevices * kAddressesPerDevice;
  void* memory = reserve(kBytes);
  auto* shadow = static_cast<uint16_t*>(reserve(kBytes / kGranule * sizeof(uint16_t)));
  protection_key = pkey_alloc(0, PKEY_DISABLE_ACCESS);
  pkey_mprotect(memory, kBytes, PROT_READ | PROT_WRITE, protection_key);
  space = {reinterpret_cast<uintptr_t>(memory), kBytes, shadow};
}

}  // namespace

AddressSpace space;

char* take_addresses(int device, size_t bytes) {
  if (space.size == 0) reserve_space();
  if (bytes > kAddressesPerDevice - used[device]) return nullptr;
  const size_t offset = std::exchange(used[device], used[device] + bytes);
  return reinterpret_cast<char*>(space.begin + device * kAddressesPerDevice + offset);
}

void set_allocated(const char* block, size_t bytes, bool is_allocated) {
  uint16_t* entries = space.shadow + (reinterpret_cast<uintptr_t>(block) - space.begin) / kGranule;
  const auto entry = [&](size_t count) { return is_allocated ? count | AddressSpace::kFresh : 0; };
  *std::fill_n(entries, bytes / kGranule, entry(kGranule)) = entry(bytes % kGranule);
}

bool touch_range(int device, const void* address, size_t bytes) {
  for (const auto* at = static_cast<const char*>(address); bytes > 0;) {
    const size_t part = std::min(bytes, kGranule - reinterpret_cast<uintptr_t>(at) % kGranule);
    if (space.device_of(at) != device || !space.touch(at, part)) return false;
    at += part;
    bytes -= part;
  }
  return true;
}

void declare_access(const void* address, size_t bytes) {
  require(touch_range(DeviceAccess::working_device, address, bytes), cudaErrorIllegalAddress,
          "a library was given memory that is not allocated on its device");
}

void add_mapped(const void* memory, size_t bytes) {
  mapped->emplace_back(static_cast<const char*>(memory), bytes);
}

bool is_mapped(const void* address, size_t bytes) {
  const auto* first = static_cast<const char*>(address);
  return std::any_of(mapped->begin(), mapped->end(), [&](std::span<const char> range) {
    return first >= range.data() && first + bytes <= range.data() + range.size();
  });
}

DeviceAccess::DeviceAccess(int device) {
  working_device = device;
  pkey_set(protection_key, 0);
}

DeviceAccess::~DeviceAccess() {
  working_device = -1;
  pkey_set(protection_key, PKEY_DISABLE_ACCESS);
}

}  // namespace emulator
