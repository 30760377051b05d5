# How opforge's own code and generated code are compiled. It needs no Python.
include_guard(GLOBAL)
option(OPFORGE_BUILD_ONCE "Compile sources in groups: a first build is faster, and a rebuild slower" "$ENV{OPFORGE_BUILD_ONCE}")

# Sets the flags, which opforge.load uses too. No contraction but an explicit fma is one of the
# catalogue's number rules.
macro(_opforge_flags)
  # Kernels view bytes as several types. Without the two math flags, sqrt and floor stay scalar.
  set(cxx_flags -ffp-contract=off -fno-fast-math -fno-math-errno -fno-trapping-math
                -fno-strict-aliasing -fno-semantic-interposition)
  # A loop is vectorised only once its choices on attributes are lifted out of it. One that
  # stores zeros must not become a `rep stos` for each granule, which is four times slower.
  set(gnu_loop_flags --param=max-unswitch-insns=2000 -fno-tree-loop-distribute-patterns)
  # CMake 3.25 cannot set CUDA_STANDARD 20. The host's part of a .cu file only launches kernels.
  set(cuda_flags -std=c++20 --fmad=false -Xfatbin=-compress-all
                 -Xcompiler=-ffp-contract=off,-fno-strict-aliasing,-O1)
  set(isas baseline)
  set(baseline_flags "")
  set(loop_level -O3)
  if(OPFORGE_SANITIZE)  # One instruction set builds in a third of the time. It is this machine's best.
    set(baseline_flags -march=native)
    set(loop_level -O1)
  elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
    list(APPEND isas avx2 avx512)
    set(baseline_flags -march=x86-64)
    set(avx2_flags -march=x86-64-v3)
    set(avx512_flags -march=x86-64-v4 -mprefer-vector-width=512)
  endif()
endmacro()

# Enables CUDA in the calling directory, if opforge was built with it.
macro(opforge_enable_cuda)
  if(OPFORGE_WITH_CUDA AND NOT OPFORGE_EMULATOR_FLAGS AND NOT CMAKE_CUDA_COMPILER_LOADED)
    if(EXISTS "${OPFORGE_NVCC}" AND NOT DEFINED ENV{CUDACXX})
      set(CMAKE_CUDA_COMPILER "${OPFORGE_NVCC}" CACHE FILEPATH "CUDA compiler")
    endif()
    _opforge_choose_cuda_host_compiler()
    enable_language(CUDA)
  endif()
endmacro()

# Left alone, nvcc takes the g++ on the path, whose standard library may be another than CXX's.
macro(_opforge_choose_cuda_host_compiler)
  if(DEFINED ENV{CUDAHOSTCXX})
    set(CMAKE_CUDA_HOST_COMPILER "$ENV{CUDAHOSTCXX}")
  elseif(NOT CMAKE_CUDA_HOST_COMPILER)
    set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
  endif()
endmacro()

# Adds .cu files to `target`. For the tests' emulator, the C++ compiler takes them.
function(opforge_add_cuda_sources target)
  target_sources(${target} PRIVATE ${ARGN})
  set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY Static)
  if(OPFORGE_EMULATOR_FLAGS AND ARGN)
    set_source_files_properties(${ARGN} TARGET_DIRECTORY ${target} PROPERTIES
      LANGUAGE CXX COMPILE_OPTIONS "${OPFORGE_EMULATOR_FLAGS}")
  endif()
endfunction()

function(opforge_compile_options target)
  target_compile_features(${target} PRIVATE cxx_std_20)
  set_target_properties(${target} PROPERTIES
    CXX_EXTENSIONS OFF POSITION_INDEPENDENT_CODE ON VISIBILITY_INLINES_HIDDEN ON)
  _opforge_flags()
  list(PREPEND cxx_flags -Wall -Wextra)
  if(OPFORGE_WARNINGS_AS_ERRORS)
    list(APPEND cxx_flags -Werror)
    # A kernel that spills registers to memory is right but slow, which no test would show.
    list(APPEND cuda_flags -Werror=all-warnings -Xptxas=--warn-on-spills)
  endif()
  target_compile_options(${target} PRIVATE
    "$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>" "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
  target_compile_definitions(${target} PRIVATE OPFORGE_WITH_CUDA=$<BOOL:${OPFORGE_WITH_CUDA}>)
endfunction()

# Compiles the sources once per instruction set, into `target`. They see its include directories.
function(opforge_add_isa_sources target)
  _opforge_flags()
  foreach(isa IN LISTS isas)
    set(objects ${target}_${isa})
    if(TARGET ${objects})
      target_sources(${objects} PRIVATE ${ARGN})
      continue()
    endif()
    add_library(${objects} OBJECT ${ARGN})
    opforge_compile_options(${objects})
    target_include_directories(${objects} PRIVATE $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
    target_compile_definitions(${objects} PRIVATE OPFORGE_ISA=${isa})
    # Optimised in every build type: inlining is what keeps the instruction sets apart.
    target_compile_options(${objects} PRIVATE ${loop_level} ${${isa}_flags} "$<$<CXX_COMPILER_ID:GNU>:${gnu_loop_flags}>")
    target_sources(${target} PRIVATE $<TARGET_OBJECTS:${objects}>)
  endforeach()
endfunction()

# With OPFORGE_BUILD_ONCE, replaces the list `name` of sources by a few files that include them. Most
# of a small source's time goes to its headers, which are then read less often.
function(_opforge_join name stem)
  list(LENGTH ${name} count)
  if(NOT OPFORGE_BUILD_ONCE OR count LESS 2)
    return()
  endif()
  math(EXPR groups "(${count} + 7) / 8")
  set(place 0)
  foreach(source IN LISTS ${name})
    math(EXPR place "(${place} + 1) % ${groups}")
    get_filename_component(source "${source}" ABSOLUTE)
    string(APPEND text${place} "#include \"${source}\"\n")
    cmake_path(GET source EXTENSION extension)
  endforeach()
  set(joined "")
  math(EXPR last "${groups} - 1")
  foreach(place RANGE ${last})
    file(CONFIGURE OUTPUT "${stem}${place}${extension}" CONTENT "${text${place}}" @ONLY)
    list(APPEND joined "${stem}${place}${extension}")
  endforeach()
  set(${name} "${joined}" PARENT_SCOPE)
endfunction()

# opforge_add_generated(<target> <directory> [BUILT_IN])
#
# Makes <target>, a shared library of the sources that the generator wrote. BUILT_IN is for
# opforge's own catalogue, which is linked with the runtime and not against it.
function(opforge_add_generated target directory)
  include("${directory}/sources.cmake")
  foreach(folder IN ITEMS host cpu cuda)
    _opforge_join(${folder}_sources "${directory}/${folder}/joined")
  endforeach()
  add_library(${target} SHARED ${host_sources} ${cold_sources})
  if(cold_sources AND NOT OPFORGE_SANITIZE)  # Second derivatives of kernels with subscripts: large, and seldom called.
    set_property(SOURCE ${cold_sources} APPEND PROPERTY COMPILE_OPTIONS "$<$<CONFIG:Release>:-O1>")
  endif()
  opforge_compile_options(${target})
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${directory}/include>")
  set_target_properties(${target} PROPERTIES OPFORGE_OP_NAMES "${op_names}"
    OPFORGE_IS_PARTIAL ${is_partial} OPFORGE_HAS_NATIVE_OPS ${has_native_ops} EXPORT_PROPERTIES OPFORGE_OP_NAMES)
  # Calls within the library need not go through its symbol table.
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  if(NOT "BUILT_IN" IN_LIST ARGN)
    get_target_property(present opforge::opforge OPFORGE_OP_NAMES)
    list(REMOVE_ITEM built_in_op_names ${present})
    if(NOT built_in_op_names STREQUAL "")
      message(FATAL_ERROR "${target} needs built-in ops that this build of opforge leaves out. Add them "
                          "to its OPFORGE_OPS, or to the --ops that generated it:\n  missing: ${built_in_op_names}")
    endif()
    target_link_libraries(${target} PUBLIC opforge::opforge)
  endif()
  if(cpu_sources)
    opforge_add_isa_sources(${target} ${cpu_sources})
  endif()
  if(OPFORGE_WITH_CUDA)
    opforge_add_cuda_sources(${target} ${cuda_sources})
  endif()
endfunction()
