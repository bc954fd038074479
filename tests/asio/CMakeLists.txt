find_path(TROUPE_ASIO_INCLUDE_DIR asio.hpp)
if(NOT TROUPE_ASIO_INCLUDE_DIR)
  troupe_add_skip(asio_adapter "standalone Asio")
  return()
endif()

add_executable(troupe_asio_tests async_test.cpp)
target_include_directories(troupe_asio_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(troupe_asio_tests SYSTEM PRIVATE ${TROUPE_ASIO_INCLUDE_DIR})
target_link_libraries(troupe_asio_tests PRIVATE troupe::troupe GTest::gmock GTest::gtest_main)
# Asio 1.22 does not see that Clang, and so clang-tidy, has standard coroutines.
target_compile_definitions(troupe_asio_tests PRIVATE ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)
if(TROUPE_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  target_compile_options(troupe_asio_tests PRIVATE -Wno-tsan) # Asio uses fences.
endif()
troupe_add_tests(troupe_asio_tests)
