# opforge_add_catalogue and opforge_add_matrix: from a YAML catalogue to a library, and to its tests.
include_guard(GLOBAL)
include(${CMAKE_CURRENT_LIST_DIR}/Compile.cmake)

# The generator's command, and the files whose change must run it again.
function(_opforge_generator command_variable inputs_variable)
  get_filename_component(root "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/.." ABSOLUTE)
  file(GLOB_RECURSE inputs "${root}/codegen/*.py" "${root}/templates/*.j2")
  set(${inputs_variable} ${inputs} "${root}/ops.yaml" PARENT_SCOPE)
  set(${command_variable} "${CMAKE_COMMAND}" -E env "PYTHONPATH=${root}" "${OPFORGE_PYTHON}" -P -m codegen PARENT_SCOPE)
endfunction()

# opforge_add_catalogue(<target> <file> [OUTPUT_DIR <dir>] [BUILT_IN])
#
# Makes <target>, a shared library of the catalogue's ops. The generator runs now, because the
# catalogue decides which sources there are, and again whenever the build finds its inputs changed.
# BUILT_IN is for opforge's own catalogue, which is linked with the runtime and not against it.
function(opforge_add_catalogue target file)
  cmake_parse_arguments(PARSE_ARGV 2 arg BUILT_IN OUTPUT_DIR "")
  get_filename_component(file "${file}" ABSOLUTE)
  if(NOT arg_OUTPUT_DIR)
    set(arg_OUTPUT_DIR "${CMAKE_CURRENT_BINARY_DIR}/generated/${target}")
  endif()
  set(arguments "${file}")
  if(arg_BUILT_IN)
    list(APPEND arguments --built-in)
  endif()

  _opforge_generator(generator inputs)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${file}" ${inputs})
  execute_process(COMMAND ${generator} sources ${arguments} -o "${arg_OUTPUT_DIR}" RESULT_VARIABLE status)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "Nothing was generated from ${file}: see the errors above.")
  endif()
  include("${arg_OUTPUT_DIR}/sources.cmake")

  add_library(${target} SHARED ${host_sources})
  opforge_compile_options(${target})
  target_include_directories(${target} PUBLIC "${arg_OUTPUT_DIR}/include")
  set_target_properties(${target} PROPERTIES
    OPFORGE_ARGUMENTS "${arguments}" OPFORGE_OUTPUT_DIR "${arg_OUTPUT_DIR}")
  # Calls within the library need not go through its symbol table.
  target_link_options(${target} PRIVATE LINKER:-Bsymbolic-functions)
  if(NOT arg_BUILT_IN)
    target_link_libraries(${target} PUBLIC opforge::opforge)
  endif()
  if(cpu_sources)
    opforge_add_isa_sources(${target} ${cpu_sources})
  endif()
  if(OPFORGE_WITH_CUDA)
    target_sources(${target} PRIVATE ${cuda_sources})
    set_target_properties(${target} PROPERTIES CUDA_RUNTIME_LIBRARY Static)
  endif()
endfunction()

# opforge_add_matrix(<target> <catalogue target>)
#
# Makes <target>, the GoogleTest program of the catalogue's test matrix, and adds it to CTest.
function(opforge_add_matrix target catalogue)
  get_target_property(arguments ${catalogue} OPFORGE_ARGUMENTS)
  get_target_property(directory ${catalogue} OPFORGE_OUTPUT_DIR)
  list(GET arguments 0 file)
  set(cases "${directory}/matrix")
  set(stamp "${CMAKE_CURRENT_BINARY_DIR}/${target}.stamp")
  _opforge_generator(generator inputs)
  add_custom_command(
    OUTPUT "${stamp}" BYPRODUCTS "${cases}/suites.cc"
    COMMAND ${generator} cases ${arguments} -o "${cases}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    DEPENDS "${file}" ${inputs}
    COMMENT "Computing the expected values of ${target}" VERBATIM)
  add_custom_target(${target}_cases DEPENDS "${stamp}")

  add_executable(${target} "${cases}/suites.cc")
  add_dependencies(${target} ${target}_cases)
  opforge_compile_options(${target})
  target_compile_definitions(${target} PRIVATE "OPFORGE_CASES_DIR=\"${cases}\"")
  target_link_libraries(${target} PRIVATE ${catalogue} opforge::matrix_driver)
  add_test(NAME ${target} COMMAND ${target})
endfunction()
