// CUDA's keywords, and the functions of device code. Like NVRTC, it has no standard library.
#pragma once

#include "kernel_address.h"

// Device code takes the branches that it takes on a GPU.
#define __CUDACC__ 1
#define __CUDA_ARCH__ 800

// All that a kernel calls is inlined. Otherwise the linker could choose a copy of some function
// that was compiled for the CPU, whose accesses nobody checks.
#define __global__ __attribute__((flatten))
#define __device__
#define __host__
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(...)
#define __grid_constant__
#define __align__(bytes) __attribute__((aligned(bytes)))
// One block runs at a time. accesses.cc knows shared memory as a kernel's static variables.
#define __shared__ static

namespace emulator {
void wait_for_block(int line);
unsigned long shuffle_xor(unsigned lanes, unsigned long value, int distance);
}  // namespace emulator

// The emulator sets them whenever it resumes a thread, so to each thread they are constants.
extern const uint3 threadIdx asm("emulator_thread_index");
extern const uint3 blockIdx asm("emulator_block_index");
extern const uint3 blockDim asm("emulator_block_size");
extern const uint3 gridDim asm("emulator_grid_size");

// All threads must wait at the same one, which its line tells.
#define __syncthreads() ::emulator::wait_for_block(__LINE__)

__forceinline__ void __threadfence_system() {}

template <class T>
__forceinline__ T __shfl_xor_sync(unsigned lanes, T value, int distance) {
  static_assert(sizeof(T) == 4 || sizeof(T) == 8);
  unsigned long bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = emulator::shuffle_xor(lanes, bits, distance);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

__forceinline__ void __syncwarp(unsigned lanes) { emulator::shuffle_xor(lanes, 0, 0); }

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

__forceinline__ uint4 make_uint4(unsigned x, unsigned y, unsigned z, unsigned w) {
  return {x, y, z, w};
}

__forceinline__ void __stwb(uint4* address, uint4 value) { *address = value; }
