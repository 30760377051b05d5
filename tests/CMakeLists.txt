find_package(GTest REQUIRED)
option(OPFORGE_TEST_ONE_SIZE "Give each layout of the test matrix one size, as for a sanitized build" OFF)

function(add_matrix target catalogue)
  if(OPFORGE_TEST_ONE_SIZE)
    set_property(TARGET ${catalogue} APPEND PROPERTY OPFORGE_ARGUMENTS --one-size)
  endif()
  opforge_add_matrix(${target} ${catalogue})
endfunction()

function(add_runtime_tests)
  add_executable(runtime_tests ${ARGN})
  opforge_compile_options(runtime_tests)
  # Optimising test code takes longer than running it.
  target_compile_options(runtime_tests PRIVATE -O1)
  target_link_libraries(runtime_tests PRIVATE opforge::opforge GTest::gmock GTest::gtest_main)
  add_test(NAME runtime_tests COMMAND runtime_tests --gtest_brief=1)
endfunction()

add_matrix(matrix opforge)
if(NOT is_whole)  # The other tests need every op, but for those that ThreadSanitizer runs.
  if(OPFORGE_SANITIZE)
    add_runtime_tests(runtime/concurrency_test.cc)
  endif()
  return()
endif()

opforge_add_catalogue(language catalogues/language.yaml OUTPUT_DIR "${OPFORGE_GENERATED_DIR}/language")
add_matrix(language_matrix language)

file(GLOB runtime_test_sources CONFIGURE_DEPENDS runtime/*_test.cc)
add_runtime_tests(${runtime_test_sources})
