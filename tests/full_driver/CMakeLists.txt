add_executable(troupe_full_driver_tests full_driver_test.cpp on_xpu.cpp)
# CUDA's header and HIP's clash.
set_target_properties(troupe_full_driver_tests PROPERTIES UNITY_BUILD OFF)
target_link_libraries(troupe_full_driver_tests
  PRIVATE troupe_test_support troupe_standin_xpu GTest::gtest_main)
if(TROUPE_HAS_CUDA)
  target_sources(troupe_full_driver_tests PRIVATE on_cuda.cpp)
  target_link_libraries(troupe_full_driver_tests
    PRIVATE troupe_standin_cudart troupe_standin_cublas)
endif()
if(TROUPE_HAS_HIP)
  target_sources(troupe_full_driver_tests PRIVATE on_hip.cpp)
  target_link_libraries(troupe_full_driver_tests PRIVATE troupe_standin_rocm)
endif()
troupe_add_tests(troupe_full_driver_tests)
