# Enables CUDA where a toolkit can build opforge, and sets OPFORGE_WITH_CUDA.
include(${CMAKE_CURRENT_LIST_DIR}/Compile.cmake)
set(OPFORGE_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO where a toolkit can")
set_property(CACHE OPFORGE_CUDA PROPERTY STRINGS AUTO ON OFF)

# Machine code for each of this machine's GPUs, or without one for Ampere. Each comes with PTX,
# which the driver compiles for any later GPU.
function(_opforge_choose_cuda_architectures)
  set(architectures "$ENV{CUDAARCHS}")
  if(NOT architectures)
    execute_process(COMMAND nvidia-smi --query-gpu=compute_cap --format=csv,noheader
                    OUTPUT_VARIABLE listed ERROR_QUIET RESULT_VARIABLE status)
    set(architectures 80)
    if(status EQUAL 0 AND listed MATCHES "^[0-9]+\\.[0-9]")
      string(REGEX MATCHALL "[0-9]+\\.[0-9]" architectures "${listed}")
      list(TRANSFORM architectures REPLACE "\\." "")
      list(REMOVE_DUPLICATES architectures)
    endif()
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "CUDA architectures")
endfunction()

# Sets `obstacle` to why `nvcc` cannot build opforge, if it cannot. enable_language would stop the
# whole build at such a toolkit.
function(_opforge_try_toolkit nvcc)
  set(probe "${PROJECT_BINARY_DIR}/CMakeFiles/opforge_probe.cu")
  file(WRITE "${probe}" [[
#if CUDART_VERSION < 12010
#error "CUDA 12.1 or later is needed, for kernel arguments over 4 KB"
#elif !__has_include(<cublas_v2.h>)
#error "the toolkit lacks cuBLAS's headers (cublas_v2.h)"
#elif !__has_include(<nvrtc.h>)
#error "the toolkit lacks NVRTC's header (nvrtc.h)"
#elif !__has_include(<cub/device/device_radix_sort.cuh>)
#error "the toolkit lacks CUB's headers"
#endif
#include <span>
__global__ void nothing() {}
int main() {}
]])
  string(REGEX MATCHALL "[0-9]+" targets "${CMAKE_CUDA_ARCHITECTURES}")
  list(TRANSFORM targets REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0")
  separate_arguments(own_flags UNIX_COMMAND "$ENV{CUDAFLAGS} ${CMAKE_CUDA_FLAGS}")
  execute_process(
    COMMAND "${nvcc}" -std=c++20 "-ccbin=${CMAKE_CUDA_HOST_COMPILER}" ${own_flags} ${targets} "${probe}" -o "${probe}.out"
    RESULT_VARIABLE status OUTPUT_VARIABLE said ERROR_VARIABLE said)
  if(NOT status EQUAL 0)
    string(STRIP "${nvcc} cannot build it (${status}):\n${said}" obstacle)
    set(obstacle "${obstacle}" PARENT_SCOPE)
  endif()
endfunction()

set(obstacle "")
if(NOT OPFORGE_CUDA)
  set(obstacle "OPFORGE_CUDA is OFF")
elseif(NOT OPFORGE_WITH_CUDA)  # Otherwise an earlier run has tried this toolkit.
  find_program(CMAKE_CUDA_COMPILER nvcc HINTS ENV CUDA_HOME PATHS /usr/local/cuda PATH_SUFFIXES bin)
  if(CMAKE_CUDA_COMPILER)
    _opforge_choose_cuda_architectures()
    _opforge_choose_cuda_host_compiler()
    _opforge_try_toolkit("${CMAKE_CUDA_COMPILER}")
  else()
    set(obstacle "no CUDA Toolkit (nvcc) was found")
  endif()
endif()

if(NOT obstacle)
  set(OPFORGE_WITH_CUDA ON CACHE INTERNAL "")
  opforge_enable_cuda()
  message(STATUS "opforge: CPU and CUDA ${CMAKE_CUDA_COMPILER_VERSION} (architectures ${CMAKE_CUDA_ARCHITECTURES})")
elseif(OPFORGE_CUDA AND NOT OPFORGE_CUDA STREQUAL "AUTO")
  message(FATAL_ERROR "OPFORGE_CUDA is ON, but ${obstacle}")
else()
  set(OPFORGE_WITH_CUDA OFF CACHE INTERNAL "")
  message(STATUS "opforge: this build is CPU-only, because ${obstacle}")
endif()
set(OPFORGE_CUDA_OBSTACLE "${obstacle}")
