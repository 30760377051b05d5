# The emulator takes the CUDA Toolkit's place. docs/testing.md says what it checks.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR OPFORGE_SANITIZE OR SKBUILD)
  message(FATAL_ERROR "OPFORGE_EMULATE_CUDA needs g++, and suits neither a sanitized build nor a wheel.")
endif()
find_package(Boost REQUIRED COMPONENTS context)
set(headers "${CMAKE_CURRENT_SOURCE_DIR}/include")

add_library(emulator SHARED
  accesses.cc address_space.cc blocks.cc capture.cc devices.cc events.cc launches.cc memory.cc
  streams.cc work.cc)
target_include_directories(emulator PUBLIC "${headers}")
target_link_libraries(emulator PRIVATE Boost::context)
target_link_options(emulator PRIVATE LINKER:-Bsymbolic-functions)

add_library(emulated_cublas SHARED cublas.cc)
set_target_properties(emulated_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION 0)
target_include_directories(emulated_cublas PRIVATE "${PROJECT_SOURCE_DIR}/runtime")
target_link_libraries(emulated_cublas PRIVATE emulator)

set(OPFORGE_WITH_CUDA ON CACHE INTERNAL "")
set(OPFORGE_CUBLAS_LIBRARY "${CMAKE_CURRENT_BINARY_DIR}/libcublas.so" CACHE INTERNAL "")
set(OPFORGE_NVCC_STAND_IN "${CMAKE_CURRENT_BINARY_DIR}/nvcc" CACHE INTERNAL "")
# The sanitizer's calls go to accesses.cc. Splitting structs would turn a wide access into narrow
# ones, which need less alignment.
set(OPFORGE_EMULATOR_FLAGS
  "-I${headers}" "-include${headers}/cuda_runtime.h" -O1 -fno-plt -fno-tree-sra -Wno-sign-compare
  -fsanitize=thread --param=tsan-instrument-func-entry-exit=0 CACHE INTERNAL "")

opforge_compile_options(emulator)
opforge_compile_options(emulated_cublas)
_opforge_flags()
configure_file(nvcc.in nvcc @ONLY FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
message(STATUS "opforge: CPU, and CUDA on an emulator")
