find_package(benchmark REQUIRED)

add_library(workloads STATIC workloads.cc)
target_link_libraries(workloads PUBLIC opforge::opforge)

add_executable(bench bench.cc)
target_link_libraries(bench PRIVATE workloads benchmark::benchmark)

add_library(chain MODULE chain.cc)
target_link_libraries(chain PRIVATE opforge::opforge)

foreach(target IN ITEMS workloads bench chain)
  opforge_compile_options(${target})
  target_compile_definitions(${target} PRIVATE OPFORGE_EMULATED=$<BOOL:${OPFORGE_EMULATE_CUDA}>)
endforeach()
