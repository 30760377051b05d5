find_package(GTest REQUIRED)
find_package(yaml-cpp REQUIRED)
if(NOT TARGET yaml-cpp::yaml-cpp)  # Its name before version 0.8.
  set(yaml_library yaml-cpp)
else()
  set(yaml_library yaml-cpp::yaml-cpp)
endif()

add_library(matrix_driver STATIC
  matrix/cases.cc matrix/checks.cc matrix/compare.cc matrix/layouts.cc matrix/matrix.cc matrix/report.cc)
add_library(opforge::matrix_driver ALIAS matrix_driver)
opforge_compile_options(matrix_driver)
target_include_directories(matrix_driver PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(matrix_driver PUBLIC opforge::opforge GTest::gtest PRIVATE ${yaml_library})

opforge_add_matrix(matrix opforge)

opforge_add_catalogue(language catalogues/language.yaml OUTPUT_DIR "${OPFORGE_GENERATED_DIR}/language")
opforge_add_matrix(language_matrix language)

file(GLOB runtime_test_sources CONFIGURE_DEPENDS runtime/*_test.cc)
add_executable(runtime_tests ${runtime_test_sources})
opforge_compile_options(runtime_tests)
# Optimising test code takes longer than running it.
target_compile_options(runtime_tests PRIVATE -O1)
target_link_libraries(runtime_tests PRIVATE opforge::opforge GTest::gmock GTest::gtest_main)
add_test(NAME runtime_tests COMMAND runtime_tests --gtest_brief=1)
