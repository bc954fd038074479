# A packaged CAF is not built for ThreadSanitizer, which would take every message for a race.
if(TROUPE_SANITIZE MATCHES thread)
  troupe_add_skip(troupe_caf_tests "CAF that was built for ThreadSanitizer")
  return()
endif()

add_executable(troupe_caf_tests deliver_test.cpp device_actor_test.cpp placement_test.cpp
  reservation_test.cpp)
target_link_libraries(troupe_caf_tests
  PRIVATE troupe::caf troupe_test_support troupe_standin_xpu GTest::gtest_main)
if(TROUPE_HAS_CUDA)
  target_link_libraries(troupe_caf_tests PRIVATE troupe_standin_cudart)
endif()
troupe_add_tests(troupe_caf_tests)

find_program(TROUPE_OPENSSL_PROGRAM openssl)
if(NOT TARGET troupe-node OR NOT TROUPE_OPENSSL_PROGRAM)
  troupe_add_skip(nodes "troupe-node, or no openssl")
  return()
endif()

set(certificates ${CMAKE_CURRENT_BINARY_DIR}/certificates)
add_custom_command(OUTPUT ${certificates}/client.pem
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/make_certificates.sh ${certificates}
  DEPENDS make_certificates.sh VERBATIM)
target_sources(troupe_caf_tests PRIVATE cluster_test.cpp ${certificates}/client.pem)
target_link_libraries(troupe_caf_tests PRIVATE troupe_cluster)
add_dependencies(troupe_caf_tests troupe-node troupe-schedule)
target_compile_definitions(troupe_caf_tests PRIVATE
  NODE_PROGRAM="$<TARGET_FILE:troupe-node>"
  SCHEDULE_PROGRAM="$<TARGET_FILE:troupe-schedule>"
  OPENSSL_PROGRAM="${TROUPE_OPENSSL_PROGRAM}"
  CERTIFICATES="${certificates}")
if(TROUPE_SANITIZE)
  get_property(shards DIRECTORY PROPERTY TESTS)
  set_property(TEST ${shards} APPEND PROPERTY ENVIRONMENT
    "LSAN_OPTIONS=print_suppressions=0:suppressions='${CMAKE_CURRENT_SOURCE_DIR}/lsan.supp'")
endif()
