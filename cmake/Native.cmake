# What the native ops add to the target `opforge`: their bodies, a CBLAS, and on CUDA their kernels and cuBLAS.
include_guard(GLOBAL)
include(CheckCXXSymbolExists)

set(OPFORGE_BLAS AUTO CACHE STRING
  "The CBLAS: SCIPY (the Python package scipy-openblas32), SYSTEM, or AUTO for the first of these that is found")
set_property(CACHE OPFORGE_BLAS PROPERTY STRINGS AUTO SCIPY SYSTEM)
if(NOT OPFORGE_BLAS MATCHES "^(AUTO|SCIPY|SYSTEM)$")
  message(FATAL_ERROR "OPFORGE_BLAS is '${OPFORGE_BLAS}'; it must be AUTO, SCIPY or SYSTEM.")
endif()

# Both set blas_library and blas_include, or leave them unset.
function(_opforge_find_scipy_openblas)
  if(NOT OPFORGE_PYTHON)
    return()
  endif()
  execute_process(
    COMMAND "${OPFORGE_PYTHON}" -c "import scipy_openblas32 as blas; print(blas.__path__[0])"
    OUTPUT_VARIABLE package OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(package AND EXISTS "${package}/lib/libscipy_openblas.so")
    set(blas_library "${package}/lib/libscipy_openblas.so" PARENT_SCOPE)
    set(blas_include "${package}/include" PARENT_SCOPE)
  endif()
endfunction()

function(_opforge_find_system_cblas)
  find_library(OPFORGE_CBLAS_LIBRARY NAMES openblas cblas blas DOC "A library with cblas_sgemm, for 32-bit sizes")
  find_path(OPFORGE_CBLAS_INCLUDE_DIR cblas.h PATH_SUFFIXES openblas DOC "The folder of cblas.h")
  if(NOT OPFORGE_CBLAS_LIBRARY OR NOT OPFORGE_CBLAS_INCLUDE_DIR)
    return()
  endif()
  set(CMAKE_REQUIRED_INCLUDES "${OPFORGE_CBLAS_INCLUDE_DIR}")
  set(CMAKE_REQUIRED_LIBRARIES "${OPFORGE_CBLAS_LIBRARY}")
  set(CMAKE_REQUIRED_QUIET ON)
  unset(OPFORGE_CBLAS_LINKS CACHE)  # The library may have changed.
  check_cxx_symbol_exists(cblas_sgemm cblas.h OPFORGE_CBLAS_LINKS)
  if(OPFORGE_CBLAS_LINKS)
    set(blas_library "${OPFORGE_CBLAS_LIBRARY}" PARENT_SCOPE)
    set(blas_include "${OPFORGE_CBLAS_INCLUDE_DIR}" PARENT_SCOPE)
  endif()
endfunction()

function(_opforge_add_blas)
  set(blas_library "")
  if(NOT OPFORGE_BLAS STREQUAL "SYSTEM")
    _opforge_find_scipy_openblas()
  endif()
  set(is_scipy "$<BOOL:${blas_library}>")
  if(blas_library)  # No loader looks there, so Package.cmake must see to it.
    get_filename_component(folder "${blas_library}" DIRECTORY)
    set_property(TARGET opforge PROPERTY OPFORGE_SCIPY_BLAS_DIR "${folder}")
  endif()
  if(NOT blas_library AND NOT OPFORGE_BLAS STREQUAL "SCIPY")
    _opforge_find_system_cblas()
  endif()
  if(NOT blas_library)
    message(FATAL_ERROR
      "matmul needs a CBLAS, and none was found (OPFORGE_BLAS is ${OPFORGE_BLAS}). Either run\n"
      "  ${OPFORGE_PYTHON} -m pip install scipy-openblas32\n"
      "or install one for the system, such as libopenblas-dev. OPFORGE_CBLAS_LIBRARY and "
      "OPFORGE_CBLAS_INCLUDE_DIR name one that lies elsewhere.")
  endif()
  message(STATUS "opforge: the CBLAS is ${blas_library}")
  target_include_directories(opforge SYSTEM PRIVATE "${blas_include}")
  target_link_libraries(opforge PRIVATE "${blas_library}")
  set_property(SOURCE "${PROJECT_SOURCE_DIR}/runtime/opforge/native/blas_calls.cc" TARGET_DIRECTORY opforge
    APPEND PROPERTY COMPILE_DEFINITIONS "OPFORGE_SCIPY_OPENBLAS=${is_scipy}")
endfunction()

function(_opforge_add_native_cuda)
  set(folder "${PROJECT_SOURCE_DIR}/runtime/opforge/native/cuda")
  target_sources(opforge PRIVATE "${folder}/cublas.cc")
  opforge_add_cuda_sources(opforge "${folder}/grids.cu" "${folder}/sort.cu")
endfunction()

file(GLOB native_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/runtime/opforge/native/*.cc")
target_sources(opforge PRIVATE ${native_sources})
_opforge_add_blas()
if(OPFORGE_WITH_CUDA)
  _opforge_add_native_cuda()
endif()
