// A plain stand-in for the one function of CUB that opforge uses.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "emulator.h"

namespace cub {

template <class T>
struct DoubleBuffer {
  DoubleBuffer(T* current, T* alternate) : d_buffers{current, alternate} {}

  T* d_buffers[2];
  int selector = 0;
};

struct DeviceRadixSort {
  template <class Key, class Value>
  static cudaError_t SortPairs(void* scratch, size_t& scratch_bytes, DoubleBuffer<Key>& keys,
                               DoubleBuffer<Value>& values, int count, int begin_bit, int end_bit,
                               cudaStream_t stream) {
    constexpr size_t kScratchBytes = 1000;
    if (scratch == nullptr) {
      scratch_bytes = kScratchBytes;
      return cudaSuccess;
    }
    if (scratch_bytes < kScratchBytes) return cudaErrorInvalidValue;
    // Each pass over 8 bits swaps the buffers, so the result may lie in either.
    const int target = keys.selector ^ (end_bit - begin_bit + 7) / 8 % 2;
    const cudaError_t status = emulator::queue_library_call(stream, [=] {
      emulator::declare_access(scratch, kScratchBytes);
      const std::vector<Key> old_keys = take(keys, count);
      const std::vector<Value> old_values = take(values, count);
      const auto digits = [&](int i) {
        return static_cast<Key>(old_keys[i] << (8 * sizeof(Key) - end_bit)) >>
               (8 * sizeof(Key) - end_bit + begin_bit);
      };
      std::vector<int> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(),
                       [&](int i, int j) { return digits(i) < digits(j); });
      for (int i = 0; i < count; ++i) {
        keys.d_buffers[target][i] = old_keys[order[i]];
        values.d_buffers[target][i] = old_values[order[i]];
      }
    });
    keys.selector = values.selector = target;
    // CUB asks for the last error after its launches, and so reports an earlier one too.
    return status != cudaSuccess ? status : cudaGetLastError();
  }

 private:
  // The current elements. Both buffers are then overwritten, as CUB may do.
  template <class T>
  static std::vector<T> take(const DoubleBuffer<T>& buffers, int count) {
    for (T* buffer : buffers.d_buffers) emulator::declare_access(buffer, count * sizeof(T));
    std::vector<T> elements(buffers.d_buffers[buffers.selector],
                            buffers.d_buffers[buffers.selector] + count);
    for (T* buffer : buffers.d_buffers) std::fill_n(buffer, count, ~T{});
    return elements;
  }
};

}  // namespace cub
