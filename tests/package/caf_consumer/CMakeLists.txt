cmake_minimum_required(VERSION 3.25)
project(caf_consumer LANGUAGES CXX)

find_package(troupe 0.1 REQUIRED COMPONENTS ${COMPONENTS})
if(ALSO_FIND_CAF)
  find_package(CAF REQUIRED)
endif()

if(COMPONENTS)
  add_executable(consumer ${EXAMPLE})
  target_link_libraries(consumer PRIVATE troupe::caf)
endif()
