find_package(fmt QUIET)
find_package(restinio QUIET)
if(NOT restinio_FOUND)
  message(STATUS "troupe: not building troupe-small-server, which needs RESTinio 0.6 and Asio")
  return()
endif()

add_executable(troupe-small-server main.cpp)
target_link_libraries(troupe-small-server PRIVATE troupe::troupe restinio::restinio)
# Asio 1.22 does not see that Clang, and so clang-tidy, has standard coroutines.
target_compile_definitions(troupe-small-server PRIVATE ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # Asio's fences only repeat what its locks order. The last option is for clang-tidy.
  target_compile_options(troupe-small-server PRIVATE -Wno-tsan -Wno-unknown-warning-option)
endif()
