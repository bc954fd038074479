if(NOT TROUPE_HAS_CUDA)
  add_test(NAME cuda_back_end COMMAND ${CMAKE_COMMAND} -E echo "Skipped: no CUDA Toolkit")
  set_tests_properties(cuda_back_end PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
  return()
endif()

add_executable(troupe_cuda_tests
  adoption_test.cpp
  borrowing_test.cpp
  devices_test.cpp
  direct_use_test.cpp
  driver_failure_test.cpp
  fast_memory_test.cpp
  graph_test.cpp
  host_capture_test.cpp
  mappings_test.cpp
  peers_test.cpp
  rebinding_test.cpp
  refused_free_test.cpp
  shared_gpu_test.cpp)
target_link_libraries(troupe_cuda_tests
  PRIVATE troupe_test_support troupe_standin_cudart troupe_standin_cublas GTest::gtest_main)
troupe_add_tests(troupe_cuda_tests LABEL reads_environment)

# It calls the driver's seam, which libtroupe.so hides.
add_executable(troupe_cuda_driver_tests persisting_cache_test.cpp)
target_link_libraries(troupe_cuda_driver_tests
  PRIVATE troupe_objects troupe_standin_cudart GTest::gmock GTest::gtest_main)
troupe_add_tests(troupe_cuda_driver_tests)

add_library(troupe_cudart_12 SHARED)
set_target_properties(troupe_cudart_12 PROPERTIES
  OUTPUT_NAME cudart SOVERSION 12 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(troupe_cudart_12 PUBLIC troupe_sim PRIVATE troupe_simulated_runtime)
add_executable(troupe_cuda_12_tests loaded_runtime_test.cpp)
target_link_libraries(troupe_cuda_12_tests PRIVATE troupe::troupe troupe_cudart_12 GTest::gtest_main)
target_link_options(troupe_cuda_12_tests PRIVATE LINKER:--no-as-needed)
troupe_add_tests(troupe_cuda_12_tests)
