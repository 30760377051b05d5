# The emulator takes the CUDA Toolkit's place. docs/testing.md says what it checks.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU" OR OPFORGE_SANITIZE OR SKBUILD)
  message(FATAL_ERROR "OPFORGE_EMULATE_CUDA needs g++, and suits neither a sanitized build nor a wheel.")
endif()
find_package(Boost REQUIRED COMPONENTS context)
set(headers "${CMAKE_CURRENT_SOURCE_DIR}/include")

add_library(emulator SHARED
  accesses.cc address_space.cc blocks.cc capture.cc devices.cc events.cc launches.cc memory.cc
  libraries.cc streams.cc work.cc)
target_include_directories(emulator PUBLIC "${headers}")
target_link_libraries(emulator PRIVATE Boost::context ${CMAKE_DL_LIBS})
target_link_options(emulator PRIVATE LINKER:-Bsymbolic-functions)

add_library(emulated_cublas SHARED cublas.cc)
set_target_properties(emulated_cublas PROPERTIES OUTPUT_NAME cublas SOVERSION 99)
target_include_directories(emulated_cublas PRIVATE "${PROJECT_SOURCE_DIR}/runtime")
target_link_libraries(emulated_cublas PRIVATE emulator)

add_library(emulated_nvrtc SHARED nvrtc.cc)
set_target_properties(emulated_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 99)
target_include_directories(emulated_nvrtc PRIVATE "${headers}")

set(OPFORGE_WITH_CUDA ON CACHE INTERNAL "")
set(OPFORGE_NVRTC_LIBRARY "${CMAKE_CURRENT_BINARY_DIR}/libnvrtc.so" CACHE INTERNAL "")
# The sanitizer's calls go to accesses.cc. Splitting structs would turn a wide access into narrow
# ones, which need less alignment.
set(kernel_flags -fno-plt -fno-tree-sra -Wno-sign-compare -fsanitize=thread
  --param=tsan-instrument-func-entry-exit=0)
set(OPFORGE_EMULATOR_FLAGS "-I${headers}" "-include${headers}/cuda_runtime.h" -O1 ${kernel_flags} CACHE INTERNAL "")

opforge_compile_options(emulator)
opforge_compile_options(emulated_cublas)
_opforge_flags()
opforge_compile_options(emulated_nvrtc)
list(JOIN kernel_flags " " kernel_flags)
list(JOIN cxx_flags " " cxx_flags)
# A kernel that is compiled at its first use runs briefly, and -Og compiles it in half the time.
target_compile_definitions(emulated_nvrtc PRIVATE "EMULATOR_COMPILER=\"'${CMAKE_CXX_COMPILER}'\""
  "EMULATOR_FLAGS=\"'-I${headers}' -Og ${kernel_flags} ${cxx_flags}\""
  "EMULATOR_HEADERS=\"${headers}\"" "EMULATOR_PRECOMPILED=\"${CMAKE_CURRENT_BINARY_DIR}/precompiled\""
  "EMULATOR_LIBRARY=\"'$<TARGET_FILE:emulator>'\"")
message(STATUS "opforge: CPU, and CUDA on an emulator")
