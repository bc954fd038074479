add_library(troupe_conformance OBJECT
  alias_test.cpp
  allocation_test.cpp
  budget_test.cpp
  failure_test.cpp
  fairness_test.cpp
  fast_memory_test.cpp
  growth_test.cpp
  host_code_test.cpp
  lifetime_test.cpp
  limit_test.cpp
  ordering_test.cpp
  pressure_test.cpp
  random_test.cpp
  reservation_test.cpp
  sharing_test.cpp
  shedding_test.cpp
  shutdown_test.cpp
  task_test.cpp
  tenant_test.cpp
  transfer_test.cpp
  unread_failure_test.cpp
  upload_owner_test.cpp
  waiting_test.cpp
  ../paging/conformance_test.cpp)
target_link_libraries(troupe_conformance PUBLIC troupe_test_support)

add_executable(troupe_conformance_tests on_simulator.cpp)
target_link_libraries(troupe_conformance_tests
  PRIVATE troupe_conformance troupe_sim GTest::gtest_main)
troupe_add_tests(troupe_conformance_tests)

if(TROUPE_HAS_CUDA)
  target_link_libraries(troupe_conformance_tests PRIVATE troupe_standin_cudart)
endif()

add_subdirectory(../paging ${PROJECT_BINARY_DIR}/tests/paging)
