find_package(GTest REQUIRED)
option(OPFORGE_TEST_ONE_SIZE "Give each layout of the test matrix one size, as for a sanitized build" OFF)

# <name> is the whole matrix, and quick_<name> the part of it that `./dev test` runs. Only the
# second is built by default, because the whole one's cases take minutes to compute.
function(add_matrices name catalogue)
  if(OPFORGE_TEST_ONE_SIZE)
    _opforge_add_matrix(${name} ${catalogue} one-size)
  elseif(NOT is_whole)
    _opforge_add_matrix(${name} ${catalogue} all)
  else()
    _opforge_add_matrix(${name} ${catalogue} all EXCLUDE_FROM_ALL)
    _opforge_add_matrix(quick_${name} ${catalogue} quick)
  endif()
endfunction()

add_library(test_main OBJECT runtime/main.cc)
opforge_compile_options(test_main)
target_link_libraries(test_main PUBLIC opforge::opforge GTest::gmock)

function(add_test_program name)
  add_executable(${name} ${ARGN})
  opforge_compile_options(${name})
  # Optimising test code takes longer than running it.
  target_compile_options(${name} PRIVATE -O0)
  target_link_libraries(${name} PRIVATE test_main)
  add_test(NAME ${name} COMMAND ${name} --gtest_brief=1)
endfunction()

add_matrices(matrix opforge)
if(NOT is_whole)  # The other tests need every op, but for those that ThreadSanitizer runs.
  if(OPFORGE_SANITIZE)
    add_test_program(runtime_tests runtime/concurrency_test.cc)
  endif()
  return()
endif()

opforge_add_catalogue(language catalogues/language.yaml OUTPUT_DIR "${OPFORGE_GENERATED_DIR}/language")
add_matrices(language_matrix language)

file(GLOB sources CONFIGURE_DEPENDS runtime/*_test.cc)
add_test_program(runtime_tests ${sources})

if(OPFORGE_EMULATE_CUDA)
  file(GLOB sources CONFIGURE_DEPENDS emulated/*_test.cc)
  add_test_program(emulated_tests ${sources})
  opforge_add_cuda_sources(emulated_tests emulated/kernel_faults_test.cu)
endif()
