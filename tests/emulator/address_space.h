// The devices' memory, and which of its bytes are allocated at this point of the work.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "emulator.h"

namespace emulator {

inline constexpr int kPoison = 0xff;  // As a float of any width it is NaN.

// Allocations start at a multiple of this, and the shadow has an entry for each such granule.
inline constexpr size_t kGranule = 256;
inline constexpr size_t kAddressesPerDevice = size_t{64} << 30;

// Both devices' addresses, one after the other. They are reserved at the first allocation.
struct AddressSpace {
  // A granule's entry is how many of its bytes are allocated, and this bit until one is touched.
  static constexpr uint16_t kFresh = 0x8000;

  // -1 for the host's.
  int device_of(const void* address) const {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - begin;
    return offset < size ? static_cast<int>(offset / kAddressesPerDevice) : -1;
  }

  // Whether these bytes of one granule are allocated. Fresh memory is poisoned only now, which
  // spares a large workspace that nobody touches.
  bool touch(const void* address, size_t bytes) const {
    const uintptr_t offset = reinterpret_cast<uintptr_t>(address) - begin;
    uint16_t& entry = shadow[offset / kGranule];
    if ((entry & kFresh) != 0) {
      std::memset(reinterpret_cast<void*>(begin + offset / kGranule * kGranule), kPoison, kGranule);
      entry -= kFresh;
    }
    return offset % kGranule + bytes <= entry;
  }

  uintptr_t begin = 0;
  size_t size = 0;
  uint16_t* shadow = nullptr;
};

extern AddressSpace space;

// Addresses that no block has had before, or null if the device has none left.
char* take_addresses(int device, size_t bytes);
void set_allocated(const char* block, size_t bytes, bool is_allocated);

// Whether all of a range lies in `device`'s allocations.
bool touch_range(int device, const void* address, size_t bytes);

// Host memory that every device may use.
void add_mapped(const void* memory, size_t bytes);
bool is_mapped(const void* address, size_t bytes);

// A scope in which a device works. Outside one, touching a device's memory is a segmentation fault,
// as it is with a GPU, provided that the processor has protection keys.
class DeviceAccess {
 public:
  explicit DeviceAccess(int device);
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();

  static inline int working_device = -1;
};

}  // namespace emulator
