// Attributes for code that is compiled for several instruction sets and for the GPU.
#pragma once

#ifdef __CUDACC__
#define OPFORGE_HOST_DEVICE __host__ __device__
#else
#define OPFORGE_HOST_DEVICE
#endif

// Never emitted out of line. Otherwise the linker could pick the AVX-512 copy of a function and
// hand it to a processor that cannot run it.
#define OPFORGE_INLINE OPFORGE_HOST_DEVICE inline __attribute__((always_inline))

// Whether device code may hold PTX and nvcc's pragmas. The tests' emulator compiles it for the
// host.
#if defined(__CUDA_ARCH__) && (defined(__NVCC__) || defined(__CUDACC_RTC__))
#define OPFORGE_ON_GPU 1
#else
#define OPFORGE_ON_GPU 0
#endif

#if OPFORGE_ON_GPU
#define OPFORGE_UNROLL _Pragma("unroll")
#define OPFORGE_NO_UNROLL _Pragma("unroll 1")
#else
#define OPFORGE_UNROLL
#define OPFORGE_NO_UNROLL
#endif

// Returns the float or the double form of a math function, by the type T. The compilers know them
// without <cmath>, which would slow every compile.
#ifdef __CUDACC_RTC__
#define OPFORGE_MATH(name) ::name
#else
#define OPFORGE_MATH(name) __builtin_##name
#endif
#define OPFORGE_BUILTIN(name, ...)             \
  if constexpr (sizeof(T) == 4) {              \
    return OPFORGE_MATH(name##f)(__VA_ARGS__); \
  } else {                                     \
    return OPFORGE_MATH(name)(__VA_ARGS__);    \
  }
