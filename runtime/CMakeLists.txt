# The hand-written part of libopforge.
find_package(OpenMP REQUIRED COMPONENTS CXX)
add_library(opforge::opforge ALIAS opforge)

file(GLOB shared_sources CONFIGURE_DEPENDS
  opforge/*.cc opforge/core/*.cc opforge/kernels/*.cc opforge/dispatch/*.cc
  opforge/autograd/*.cc opforge/graph/*.cc)
list(FILTER shared_sources EXCLUDE REGEX "/(gpu_graphs|host_scalars).cc$")  # They are added with CUDA.
target_sources(opforge PRIVATE
  ${shared_sources}
  opforge/device/cpu_cache.cc
  opforge/device/isa.cc
  opforge/device/long_work.cc
  opforge/device/memory.cc
  opforge/device/stream.cc
  opforge/device/threads.cc
  opforge/kernels/cpu/chain.cc
  opforge/kernels/cpu/cursor.cc
  opforge/kernels/cpu/index.cc
  opforge/kernels/cpu/map.cc
  opforge/kernels/cpu/mapper.cc
  opforge/kernels/cpu/move.cc
  opforge/kernels/cpu/panel.cc
  opforge/kernels/cpu/reduce.cc
  opforge/kernels/cpu/scan.cc
  opforge/kernels/cpu/search.cc
  opforge/kernels/cpu/staging.cc
  opforge/kernels/cpu/strips.cc
  opforge/kernels/cpu/traffic.cc)
opforge_add_isa_sources(opforge opforge/kernels/cpu/routines.cc)
target_include_directories(opforge PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
target_compile_features(opforge PUBLIC cxx_std_20)
target_link_libraries(opforge PRIVATE OpenMP::OpenMP_CXX)

if(OPFORGE_WITH_CUDA)
  target_sources(opforge PRIVATE
    opforge/device/gpu_cuda.cc
    opforge/device/gpu_storage.cc
    opforge/device/index_faults.cc
    opforge/device/queue.cc
    opforge/dispatch/host_scalars.cc
    opforge/graph/gpu_graphs.cc
    opforge/kernels/cuda/move_plans.cc
    opforge/kernels/cuda/plans.cc
    opforge/kernels/cuda/run.cc)
  file(GLOB kernels CONFIGURE_DEPENDS opforge/kernels/cuda/*.cu)
  opforge_add_cuda_sources(opforge ${kernels})
  target_include_directories(opforge SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
else()
  target_sources(opforge PRIVATE opforge/device/gpu_absent.cc)
  # pip hides what CMake says, so the error at the first use of a GPU repeats why.
  string(REGEX REPLACE "[^-A-Za-z0-9_.,:/+' ]+" " " obstacle "${OPFORGE_CUDA_OBSTACLE}")
  string(SUBSTRING "${obstacle}" 0 400 obstacle)
  set_property(SOURCE opforge/device/gpu_absent.cc TARGET_DIRECTORY opforge PROPERTY
    COMPILE_DEFINITIONS "OPFORGE_CUDA_OBSTACLE=\"${obstacle}\"")
endif()

get_target_property(has_native_ops opforge OPFORGE_HAS_NATIVE_OPS)
if(has_native_ops)
  include("${PROJECT_SOURCE_DIR}/cmake/Native.cmake")
  opforge_add_isa_sources(opforge opforge/native/cpu/flags.cc)
endif()

get_target_property(is_partial opforge OPFORGE_IS_PARTIAL)
if(OPFORGE_SMALL OR (is_partial AND NOT DEFINED OPFORGE_SMALL))
  # The code around the loops is most of a small library. The loops themselves stay fast.
  target_compile_options(opforge PRIVATE
    "$<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:-Os;-ffunction-sections;-fdata-sections>")
  file(GLOB drivers opforge/kernels/cpu/*.cc)
  list(FILTER drivers EXCLUDE REGEX "(chain|scan|search).cc$")
  set_property(SOURCE ${drivers} TARGET_DIRECTORY opforge APPEND PROPERTY COMPILE_OPTIONS
    "$<$<CONFIG:Release>:-O2;-ftree-vectorize;-fno-asynchronous-unwind-tables>"
    "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-falign-functions=1;-falign-jumps=1;-freorder-blocks-algorithm=simple>")
  # Nothing throws in the shared loops, so they need no unwind tables.
  set_property(SOURCE opforge/kernels/cpu/routines.cc TARGET_DIRECTORY opforge APPEND PROPERTY
    COMPILE_OPTIONS -fno-exceptions)
  target_link_options(opforge PRIVATE "$<$<CONFIG:Release>:-s>" LINKER:--gc-sections
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hidden.map")
endif()
