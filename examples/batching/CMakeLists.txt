find_path(TROUPE_ASIO_INCLUDE_DIR asio.hpp)
if(NOT TROUPE_ASIO_INCLUDE_DIR)
  message(STATUS "troupe: not building troupe-batching, which needs standalone Asio")
  return()
endif()

add_executable(troupe-batching engine.cpp generate.cpp main.cpp)
set_target_properties(troupe-batching PROPERTIES UNITY_BUILD ON) # Asio is compiled once.
target_include_directories(troupe-batching SYSTEM PRIVATE ${TROUPE_ASIO_INCLUDE_DIR})
target_link_libraries(troupe-batching PRIVATE troupe_example_base)
# Asio 1.22 does not see that Clang, and so clang-tidy, has standard coroutines.
target_compile_definitions(troupe-batching PRIVATE ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # As for troupe-serve.
  target_compile_options(troupe-batching PRIVATE
    -Wno-subobject-linkage -Wno-tsan -Wno-unknown-warning-option)
endif()
