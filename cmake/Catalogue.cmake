# opforge_add_catalogue and opforge_add_matrix: from a YAML catalogue to a library, and to its tests.
include_guard(GLOBAL)
include(${CMAKE_CURRENT_LIST_DIR}/Compile.cmake)

# Sets `root`, the generator's command as `generator`, and as `inputs` the files that it reads.
function(_opforge_generator)
  if(NOT OPFORGE_PYTHON)
    message(FATAL_ERROR "Generating from a catalogue needs Python 3.11 or later: set OPFORGE_PYTHON.")
  endif()
  get_filename_component(root "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/.." ABSOLUTE)
  file(GLOB_RECURSE inputs "${root}/codegen/*.py" "${root}/templates/*.j2")
  list(APPEND inputs "${root}/ops.yaml")
  # pip's isolated build has its packages on that path already.
  set(generator "${CMAKE_COMMAND}" -E env --modify "PYTHONPATH=path_list_prepend:${root}"
    "${OPFORGE_PYTHON}" -P -m codegen)
  set(root "${root}" PARENT_SCOPE)
  set(inputs "${inputs}" PARENT_SCOPE)
  set(generator "${generator}" PARENT_SCOPE)
endfunction()

# opforge_add_catalogue(<target> <file> [OPS <op>...] [DTYPES <dtype>...] [TESTS] [OUTPUT_DIR <dir>])
#
# Makes <target>, a shared library of the catalogue's ops, and with TESTS <target>_matrix. The
# generator runs now, because the catalogue decides which sources there are, and again whenever the
# build finds its inputs changed. A macro, because a function cannot enable CUDA.
macro(opforge_add_catalogue)
  opforge_enable_cuda()
  _opforge_add_catalogue(${ARGV})
endmacro()

# BUILT_IN is for opforge's own catalogue.
function(_opforge_add_catalogue target file)
  cmake_parse_arguments(PARSE_ARGV 2 arg "BUILT_IN;TESTS" OUTPUT_DIR "OPS;DTYPES")
  if(arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "opforge_add_catalogue does not know the arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  get_filename_component(file "${file}" ABSOLUTE)
  if(NOT arg_OUTPUT_DIR)
    set(arg_OUTPUT_DIR "${CMAKE_CURRENT_BINARY_DIR}/generated/${target}")
  endif()
  get_filename_component(directory "${arg_OUTPUT_DIR}" ABSOLUTE BASE_DIR "${CMAKE_CURRENT_BINARY_DIR}")

  set(arguments "${file}")
  set(built_in "")
  if(arg_BUILT_IN)
    set(built_in BUILT_IN)
    list(APPEND arguments --built-in)
  endif()
  if(arg_OPS)
    list(APPEND arguments --ops ${arg_OPS})
  endif()
  if(arg_DTYPES)
    list(APPEND arguments --dtypes ${arg_DTYPES})
  endif()

  _opforge_generator()
  file(GLOB_RECURSE headers "${root}/runtime/*.h" "${root}/runtime/*.cuh")  # They make the ABI hash.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}" ${inputs} ${headers})
  execute_process(COMMAND ${generator} sources ${arguments} -o "${directory}" RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "Nothing was generated from ${file}: see the errors above. The generator ran "
                        "with OPFORGE_PYTHON (${OPFORGE_PYTHON}), which needs Jinja2 and ruamel.yaml.")
  endif()

  opforge_add_generated(${target} "${directory}" ${built_in})
  set_target_properties(${target} PROPERTIES OPFORGE_ARGUMENTS "${arguments}" OPFORGE_OUTPUT_DIR "${directory}")
  if(arg_TESTS)
    opforge_add_matrix(${target}_matrix ${target})
  endif()
endfunction()

# Makes opforge::matrix_driver, unless it exists.
function(_opforge_add_matrix_driver root)
  find_package(GTest REQUIRED)
  find_package(yaml-cpp REQUIRED)
  if(TARGET opforge::matrix_driver)
    return()
  endif()
  file(GLOB sources "${root}/matrix/*.cc")
  _opforge_join(sources "${CMAKE_CURRENT_BINARY_DIR}/joined/matrix")
  add_library(matrix_driver STATIC ${sources})
  add_library(opforge::matrix_driver ALIAS matrix_driver)
  opforge_compile_options(matrix_driver)
  target_include_directories(matrix_driver PUBLIC "${root}")
  target_link_libraries(matrix_driver PUBLIC opforge::opforge GTest::gtest PRIVATE ${YAML_CPP_LIBRARIES})
endfunction()

# opforge_add_matrix(<target> <catalogue target>)
#
# Makes <target>, the GoogleTest program of the catalogue's test matrix, and adds it to CTest.
function(opforge_add_matrix target catalogue)
  _opforge_add_matrix(${target} ${catalogue} all)
endfunction()

# `extent` is the generator's --extent. With EXCLUDE_FROM_ALL it is no test of CTest's either.
function(_opforge_add_matrix target catalogue extent)
  get_target_property(arguments ${catalogue} OPFORGE_ARGUMENTS)
  get_target_property(directory ${catalogue} OPFORGE_OUTPUT_DIR)
  list(GET arguments 0 file)
  set(cases "${directory}/matrix-${extent}")
  set(stamp "${CMAKE_CURRENT_BINARY_DIR}/${target}.stamp")
  _opforge_generator()
  _opforge_add_matrix_driver("${root}")
  add_custom_command(
    OUTPUT "${stamp}" BYPRODUCTS "${cases}/suites.cc"
    COMMAND ${generator} cases ${arguments} --extent ${extent} -o "${cases}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    DEPENDS "${file}" ${inputs}
    COMMENT "Computing the expected values of ${target}" VERBATIM)
  add_custom_target(${target}_cases DEPENDS "${stamp}")

  add_executable(${target} ${ARGN} "${cases}/suites.cc")
  add_dependencies(${target} ${target}_cases)
  opforge_compile_options(${target})
  target_compile_options(${target} PRIVATE -O0)  # Its one source only lists the suites.
  target_compile_definitions(${target} PRIVATE "OPFORGE_CASES_DIR=\"${cases}\"")
  target_link_libraries(${target} PRIVATE ${catalogue} opforge::matrix_driver)
  if(NOT ARGN)
    add_test(NAME ${target} COMMAND ${target})
  endif()
endfunction()
