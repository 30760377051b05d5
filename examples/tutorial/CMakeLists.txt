cmake_minimum_required(VERSION 3.25)
project(tutorial LANGUAGES CXX)
enable_testing()

find_package(opforge REQUIRED)
opforge_add_catalogue(my_ops my_ops.yaml)
opforge_add_matrix(my_ops_matrix my_ops)

add_executable(tutorial main.cc)
target_link_libraries(tutorial PRIVATE my_ops)
