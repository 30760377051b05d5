// Checks and counts every access of a kernel. The .cu files are compiled with -fsanitize=thread,
// which makes g++ call a function before each load and store. These stand in for that sanitizer's.
#include <link.h>

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "address_space.h"
#include "blocks.h"
#include "devices.h"

namespace emulator {
namespace {

// A part of a loaded program or library.
struct Segment {
  uintptr_t begin;
  size_t size;
  // It holds the variables without initialisers. Those that a kernel uses are its shared memory.
  bool is_shared;
  std::vector<uint32_t> last_block = {};  // By byte, the block that touched it last.

  bool holds(uintptr_t address) const { return address - begin < size; }
};

auto* const segments = new std::map<uintptr_t, Segment>;  // By their ends.

uintptr_t watched_start = 0;
size_t watched_bytes = 0;

int add_segment_holding(dl_phdr_info* module, size_t /*size*/, void* wanted) {
  for (const ElfW(Phdr) & header : std::span(module->dlpi_phdr, module->dlpi_phnum)) {
    const uintptr_t begin = module->dlpi_addr + header.p_vaddr;
    for (const Segment& part :
         {Segment{begin, header.p_filesz, false},
          Segment{begin + header.p_filesz, header.p_memsz - header.p_filesz, true}}) {
      if (header.p_type != PT_LOAD || !part.holds(reinterpret_cast<uintptr_t>(wanted))) continue;
      Segment& added = (*segments)[part.begin + part.size] = part;
      added.last_block.resize(part.is_shared ? part.size : 0);
      return 1;
    }
  }
  return 0;
}

Segment* find_segment(const void* address) {
  const auto number = reinterpret_cast<uintptr_t>(address);
  const auto found = segments->upper_bound(number);
  if (found != segments->end() && found->second.holds(number)) return &found->second;
  const bool is_new = dl_iterate_phdr(add_segment_holding, const_cast<void*>(address)) != 0;
  return is_new ? &segments->upper_bound(number)->second : nullptr;
}

// Each block finds its shared memory poisoned.
void touch_shared(Segment& segment, const void* address, size_t bytes) {
  const size_t offset = reinterpret_cast<uintptr_t>(address) - segment.begin;
  for (size_t i = offset; i < std::min(offset + bytes, segment.size); ++i) {
    if (std::exchange(segment.last_block[i], running_block.number) == running_block.number)
      continue;
    *reinterpret_cast<unsigned char*>(segment.begin + i) = kPoison;
    ++running_block.shared_bytes;
  }
  if (running_block.shared_bytes > kMostSharedBytes) {
    fault(cudaErrorLaunchFailure, "uses too much shared memory");
  }
}

[[noreturn]] void refuse(cudaError_t status, bool is_store, size_t bytes, const char* where) {
  fault(status, (is_store ? "stores " : "loads ") + std::to_string(bytes) + " bytes " + where);
}

__attribute__((noinline)) void check_host_access(const void* address, size_t bytes, bool is_store) {
  if (is_mapped(address, bytes)) return;
  Segment* segment = find_segment(address);
  if (segment != nullptr && segment->is_shared) return touch_shared(*segment, address, bytes);
  if (segment == nullptr || is_store) {
    refuse(cudaErrorIllegalAddress, is_store, bytes, "in the host's memory");
  }
}

template <size_t Alignment>
inline void check(const void* address, size_t bytes, bool is_store) {
  const auto number = reinterpret_cast<uintptr_t>(address);
  if (number - reinterpret_cast<uintptr_t>(stacks) < sizeof stacks || !in_kernel) return;
  const int device = space.device_of(address);
  if (device < 0) return check_host_access(address, bytes, is_store);
  if (number % Alignment != 0) {
    refuse(cudaErrorMisalignedAddress, is_store, bytes, "at a misaligned address");
  }
  if (device != DeviceAccess::working_device) {
    refuse(cudaErrorIllegalAddress, is_store, bytes, "in the other device's memory");
  }
  if (!(bytes == Alignment ? space.touch(address, bytes) : touch_range(device, address, bytes))) {
    refuse(cudaErrorIllegalAddress, is_store, bytes, "outside any allocation, or in a freed one");
  }
  (is_store ? counts.bytes_stored : counts.bytes_loaded) += static_cast<int64_t>(bytes);
  if (!is_store && number - watched_start < watched_bytes)
    counts.bytes_watched += static_cast<int64_t>(bytes);
}

}  // namespace

void emulator_watch(const void* start, size_t bytes) {
  watched_start = reinterpret_cast<uintptr_t>(start);
  watched_bytes = bytes;
}

}  // namespace emulator

using emulator::check;

#define OPFORGE_HOOKS(bytes)                                                      \
  void __tsan_read##bytes(void* address) { check<bytes>(address, bytes, false); } \
  void __tsan_write##bytes(void* address) { check<bytes>(address, bytes, true); }

// The host's part of a .cu file is instrumented too. Of the atomics, it needs those of counted
// pointers.
extern "C" {
OPFORGE_HOOKS(1)
OPFORGE_HOOKS(2)
OPFORGE_HOOKS(4)
OPFORGE_HOOKS(8)
OPFORGE_HOOKS(16)
void __tsan_read_range(void* address, size_t bytes) { check<1>(address, bytes, false); }
void __tsan_write_range(void* address, size_t bytes) { check<1>(address, bytes, true); }
void __tsan_init() {}
void __tsan_vptr_update(void* /*address*/, void* /*value*/) {}

int32_t __tsan_atomic32_fetch_add(int32_t* address, int32_t value, int /*order*/) {
  return __atomic_fetch_add(address, value, __ATOMIC_SEQ_CST);
}
int32_t __tsan_atomic32_fetch_sub(int32_t* address, int32_t value, int /*order*/) {
  return __atomic_fetch_sub(address, value, __ATOMIC_SEQ_CST);
}
}
