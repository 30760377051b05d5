# What lets find_package(opforge) find this build folder, and an installed copy.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

function(_opforge_write_config directory data_dir)
  cmake_path(GET OPFORGE_PYTHON PARENT_PATH python_dir)
  if(SKBUILD)  # The Python that installed the package, from lib/python3.X/site-packages/opforge/cmake.
    set(python_dir "\${CMAKE_CURRENT_LIST_DIR}/../../../../../bin")
  endif()
  configure_file("${CMAKE_CURRENT_LIST_DIR}/opforgeConfig.cmake.in" "${directory}/opforgeConfig.cmake" @ONLY)
  write_basic_package_version_file("${directory}/opforgeConfigVersion.cmake" COMPATIBILITY AnyNewerVersion)
endfunction()

set(exported opforge)
foreach(target IN ITEMS matrix_driver emulator)
  if(TARGET ${target})
    list(APPEND exported ${target})
  endif()
endforeach()
export(TARGETS ${exported} NAMESPACE opforge:: FILE opforgeTargets.cmake)
set(exports_driver ${OPFORGE_BUILD_TESTS})
_opforge_write_config("${PROJECT_BINARY_DIR}" "${PROJECT_SOURCE_DIR}")

if(NOT OPFORGE_INSTALL OR OPFORGE_EMULATE_CUDA)
  return()
endif()

# The data folder has the layout of a checkout. In a wheel it is the package's own folder.
if(SKBUILD)
  set(library_dir opforge)
  set(include_dir opforge/include)
  set(data_dir opforge)
  set(config_dir opforge/cmake)
else()
  set(library_dir "${CMAKE_INSTALL_LIBDIR}")
  set(include_dir "${CMAKE_INSTALL_INCLUDEDIR}")
  set(data_dir "${CMAKE_INSTALL_DATADIR}/opforge")
  set(config_dir "${CMAKE_INSTALL_LIBDIR}/cmake/opforge")
endif()

install(TARGETS opforge EXPORT opforgeTargets LIBRARY DESTINATION "${library_dir}"
  INCLUDES DESTINATION "${include_dir}")
install(EXPORT opforgeTargets NAMESPACE opforge:: DESTINATION "${config_dir}")
install(DIRECTORY runtime/opforge "${OPFORGE_GENERATED_DIR}/opforge/include/opforge"
  DESTINATION "${include_dir}" FILES_MATCHING PATTERN "*.h" PATTERN "*.cuh")
install(DIRECTORY cmake codegen matrix runtime templates DESTINATION "${data_dir}" PATTERN __pycache__ EXCLUDE)
install(FILES ops.yaml DESTINATION "${data_dir}")

cmake_path(RELATIVE_PATH data_dir BASE_DIRECTORY "${config_dir}" OUTPUT_VARIABLE relative_data_dir)
set(exports_driver OFF)
_opforge_write_config("${PROJECT_BINARY_DIR}/installed" "\${CMAKE_CURRENT_LIST_DIR}/${relative_data_dir}")
install(DIRECTORY "${PROJECT_BINARY_DIR}/installed/" DESTINATION "${config_dir}")
