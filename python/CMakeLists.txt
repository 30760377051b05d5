# The Python package. A build leaves an importable copy of it in <build>/python.
set(Python_EXECUTABLE "${OPFORGE_PYTHON}")
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS src/*.cc)
_opforge_join(sources "${CMAKE_CURRENT_BINARY_DIR}/joined/module")
set(package "${CMAKE_CURRENT_BINARY_DIR}/opforge")

function(add_module target name)
  nanobind_add_module(${target} NOMINSIZE NB_SUPPRESS_WARNINGS ${ARGN})
  opforge_compile_options(${target})
  target_link_libraries(${target} PRIVATE opforge::opforge)
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN")
  if(SKBUILD)
    install(TARGETS ${target} LIBRARY DESTINATION opforge)
  endif()
endfunction()

add_module(python_module _core ${sources})
# Distributions still have DLPack 0.x. Its makers ship the current header in this package.
execute_process(COMMAND "${Python_EXECUTABLE}" -c
  "import importlib.util as u; print(u.find_spec('tvm_ffi').submodule_search_locations[0])"
  OUTPUT_VARIABLE tvm_ffi OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
target_include_directories(python_module SYSTEM PRIVATE "${tvm_ffi}/include")

find_package(yaml-cpp)  # Only `opforge test` needs it.
if(yaml-cpp_FOUND)
  set(sources cases checks compare layouts rows table)
  list(TRANSFORM sources REPLACE ".+" "${PROJECT_SOURCE_DIR}/matrix/\\0.cc")
  _opforge_join(sources "${CMAKE_CURRENT_BINARY_DIR}/joined/matrix")
  add_module(python_matrix _matrix matrix/module.cc ${sources})
  target_include_directories(python_matrix PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(python_matrix PRIVATE ${YAML_CPP_LIBRARIES})
  add_dependencies(python_module python_matrix)
endif()

_opforge_flags()
configure_file(build.json.in "${package}/build.json" @ONLY)

# Links, so that editing a Python file needs no build. They lie as the wheel's files do.
set(generated "${OPFORGE_GENERATED_DIR}/opforge")
file(GLOB entries CONFIGURE_DEPENDS opforge/*)
list(FILTER entries EXCLUDE REGEX "__pycache__$")
foreach(entry IN LISTS entries ITEMS "${generated}/ops.pyi" "${generated}/include" "${PROJECT_BINARY_DIR}/libopforge.so"
    "${PROJECT_SOURCE_DIR}/runtime")
  get_filename_component(name "${entry}" NAME)
  file(CREATE_LINK "${entry}" "${package}/${name}" SYMBOLIC)
endforeach()
file(CREATE_LINK "${generated}/torch_rules.py" "${package}/_torch_rules.py" SYMBOLIC)

if(SKBUILD)
  install(FILES "${generated}/ops.pyi" "${package}/build.json" DESTINATION opforge)
  install(FILES "${generated}/torch_rules.py" DESTINATION opforge RENAME _torch_rules.py)
endif()
