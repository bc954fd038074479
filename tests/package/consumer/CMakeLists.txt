cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(troupe 0.1 REQUIRED)
add_executable(consumer ${EXAMPLE})
target_link_libraries(consumer PRIVATE troupe::troupe)
