# What needs no simulator, and so runs on a real GPU too.
add_library(troupe_paging_suite OBJECT
  paging.cpp
  budget_test.cpp
  disk_test.cpp
  engine_test.cpp
  eviction_test.cpp
  file_test.cpp
  hold_test.cpp
  lifetime_test.cpp
  region_test.cpp
  sparse_test.cpp
  victim_test.cpp
  waiting_test.cpp
  file_calls.cpp)
set_target_properties(troupe_paging_suite PROPERTIES UNITY_BUILD_BATCH_SIZE 4)
set_source_files_properties(file_calls.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_link_libraries(troupe_paging_suite PUBLIC troupe_test_support ${CMAKE_DL_LIBS})

add_executable(troupe_paging_tests on_simulator.cpp)
target_link_libraries(troupe_paging_tests PRIVATE troupe_paging_suite troupe_sim GTest::gtest_main)
troupe_add_tests(troupe_paging_tests)

if(TROUPE_HAS_CUDA)
  target_sources(troupe_paging_tests PRIVATE driver_test.cpp)
  target_link_libraries(troupe_paging_tests PRIVATE troupe_standin_cudart)
endif()

find_path(TROUPE_DLPACK_INCLUDE_DIR dlpack/dlpack.h)
if(TROUPE_DLPACK_INCLUDE_DIR)
  target_sources(troupe_paging_suite PRIVATE dlpack_test.cpp)
  target_include_directories(troupe_paging_suite SYSTEM PRIVATE ${TROUPE_DLPACK_INCLUDE_DIR})
else()
  troupe_add_skip(dlpack_of_regions "DLPack header")
endif()
