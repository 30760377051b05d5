# The hand-written part of libopforge.
find_package(OpenMP REQUIRED COMPONENTS CXX)
add_library(opforge::opforge ALIAS opforge)

get_target_property(is_partial opforge OPFORGE_IS_PARTIAL)
if(NOT DEFINED OPFORGE_SMALL)
  set(OPFORGE_SMALL ${is_partial})
endif()

# Adds a folder's sources, but for the named ones, which only some builds need. They are not joined
# for the tests, which plant faults in single files, nor where each has flags of its own.
function(add_folder folder)
  file(GLOB sources CONFIGURE_DEPENDS opforge/${folder}/*.cc)
  foreach(name IN LISTS ARGN)
    list(FILTER sources EXCLUDE REGEX "/${name}\\.cc$")
  endforeach()
  if(NOT OPFORGE_BUILD_TESTS AND NOT (OPFORGE_SMALL AND folder STREQUAL "kernels/cpu"))
    _opforge_join(sources "${CMAKE_CURRENT_BINARY_DIR}/joined/${folder}")
  endif()
  target_sources(opforge PRIVATE ${sources})
endfunction()

add_folder(core)
add_folder(device cuda_libraries gpu_absent gpu_cuda gpu_storage index_faults queue)
add_folder(kernels nests)
add_folder(kernels/cpu nests routines)
add_folder(rules)
add_folder(copies)
add_folder(dispatch host_scalars)
add_folder(bodies product_terms products subscripts tiles)
add_folder(moves)
add_folder(autograd)
add_folder(graph gpu_graphs)
opforge_add_isa_sources(opforge opforge/kernels/cpu/routines.cc)
target_include_directories(opforge PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>")
target_compile_features(opforge PUBLIC cxx_std_20)
target_link_libraries(opforge PRIVATE OpenMP::OpenMP_CXX)

if(OPFORGE_WITH_CUDA OR OPFORGE_BUILD_PYTHON)  # Nothing else compiles while it runs.
  target_sources(opforge PRIVATE opforge/compile/cache.cc)
endif()

if(OPFORGE_BUILD_PYTHON)
  target_sources(opforge PRIVATE opforge/compile/unit.cc)
  target_link_libraries(opforge PRIVATE ${CMAKE_DL_LIBS})
endif()

if(OPFORGE_WITH_CUDA)
  add_folder(kernels/cuda nests)
  target_sources(opforge PRIVATE
    opforge/compile/nvrtc.cc
    opforge/device/cuda_libraries.cc
    opforge/device/gpu_cuda.cc
    opforge/device/gpu_storage.cc
    opforge/device/index_faults.cc
    opforge/device/queue.cc
    opforge/dispatch/host_scalars.cc
    opforge/graph/gpu_graphs.cc)
  file(GLOB kernels CONFIGURE_DEPENDS opforge/kernels/cuda/*.cu)
  opforge_add_cuda_sources(opforge ${kernels})
  target_include_directories(opforge SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
  # NVRTC and cuBLAS are not linked. They are sought here if the loader does not find them.
  find_library(OPFORGE_NVRTC_LIBRARY nvrtc HINTS "${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}" PATH_SUFFIXES lib64 lib)
  set(library_dir /usr/local/cuda/lib64)
  if(OPFORGE_NVRTC_LIBRARY)
    get_filename_component(library_dir "${OPFORGE_NVRTC_LIBRARY}" DIRECTORY)
  endif()
  set_property(SOURCE opforge/device/cuda_libraries.cc TARGET_DIRECTORY opforge PROPERTY
    COMPILE_DEFINITIONS "OPFORGE_CUDA_LIBRARY_DIR=\"${library_dir}\"")
  target_link_libraries(opforge PRIVATE ${CMAKE_DL_LIBS})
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
  add_folder(native)
  # A kernel with subscripts hands its products to the same code, so it needs the op matmul.
  target_sources(opforge PRIVATE
    opforge/bodies/product_terms.cc opforge/bodies/products.cc
    opforge/bodies/subscripts.cc opforge/bodies/tiles.cc
    opforge/kernels/nests.cc opforge/kernels/cpu/nests.cc)
  opforge_add_isa_sources(opforge
    opforge/native/cpu/flags.cc opforge/native/cpu/product_loops.cc opforge/native/cpu/sort_network.cc)
  if(OPFORGE_WITH_CUDA)
    target_sources(opforge PRIVATE
      opforge/kernels/cuda/nests.cc opforge/native/cuda/cublas.cc opforge/native/cuda/gpu_contraction.cc)
    opforge_add_cuda_sources(opforge opforge/native/cuda/grids.cu opforge/native/cuda/sort.cu)
  endif()
endif()

if(OPFORGE_SMALL)
  # The code around the loops is most of a small library. The loops themselves stay fast.
  set(for_size "$<IF:$<VERSION_LESS:$<CXX_COMPILER_VERSION>,12>,-Os,-Oz>")
  target_compile_options(opforge PRIVATE
    "$<$<AND:$<CONFIG:Release>,$<COMPILE_LANGUAGE:CXX>>:${for_size};-ffunction-sections;-fdata-sections>")
  file(GLOB drivers opforge/kernels/cpu/*.cc)
  list(FILTER drivers EXCLUDE REGEX "(chain|rows|row_operands|scan|search|strips).cc$")
  set_property(SOURCE ${drivers} TARGET_DIRECTORY opforge APPEND PROPERTY COMPILE_OPTIONS
    "$<$<CONFIG:Release>:-O2;-ftree-vectorize;-fno-asynchronous-unwind-tables>"
    "$<$<AND:$<CONFIG:Release>,$<CXX_COMPILER_ID:GNU>>:-falign-functions=1;-falign-jumps=1;-freorder-blocks-algorithm=simple>")
  # Nothing throws in the shared loops, so they need no unwind tables.
  set_property(SOURCE opforge/kernels/cpu/routines.cc TARGET_DIRECTORY opforge APPEND PROPERTY
    COMPILE_OPTIONS -fno-exceptions)
  target_link_options(opforge PRIVATE "$<$<CONFIG:Release>:-s>" LINKER:--gc-sections
    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/hidden.map")
  # Packed relocations take a fiftieth of the room. An older loader would skip them.
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_LINK_OPTIONS LINKER:-z,pack-relative-relocs LINKER:--fatal-warnings)
  check_cxx_source_compiles("#include <features.h>\nint main() { static_assert(__GLIBC_PREREQ(2, 36)); }"
    OPFORGE_PACKS_RELOCATIONS)
  if(OPFORGE_PACKS_RELOCATIONS)
    target_link_options(opforge PRIVATE LINKER:-z,pack-relative-relocs)
  endif()
endif()
