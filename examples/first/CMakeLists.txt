# GENERATED is the folder that `opforge generate first.yaml -o` has written.
cmake_minimum_required(VERSION 3.25)
project(first_example LANGUAGES CXX)

add_subdirectory("${GENERATED}" generated)
add_executable(main main.cc)
target_link_libraries(main PRIVATE first)
