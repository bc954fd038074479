add_executable(troupe_xpu_conformance_tests on_xpus.cpp)
target_link_libraries(troupe_xpu_conformance_tests
  PRIVATE troupe_conformance troupe_standin_xpu GTest::gtest_main)
if(TROUPE_HAS_CUDA)
  target_link_libraries(troupe_xpu_conformance_tests PRIVATE troupe_standin_cudart)
endif()
troupe_add_tests(troupe_xpu_conformance_tests)

add_executable(troupe_xpu_tests
  context_test.cpp devices_test.cpp l3_test.cpp standin_test.cpp streams_test.cpp)
target_link_libraries(troupe_xpu_tests
  PRIVATE troupe_test_support troupe_standin_xpu GTest::gtest_main ${CMAKE_DL_LIBS})
if(TROUPE_HAS_CUDA)
  target_link_libraries(troupe_xpu_tests PRIVATE troupe_standin_cudart)
endif()
troupe_add_tests(troupe_xpu_tests)
