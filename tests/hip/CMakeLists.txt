if(NOT TROUPE_HAS_HIP)
  troupe_add_skip(hip_back_end "HIP headers")
  return()
endif()

add_executable(troupe_hip_tests differences_test.cpp handles_test.cpp on_standin.cpp)
target_link_libraries(troupe_hip_tests
  PRIVATE troupe_conformance troupe_standin_rocm Eigen3::Eigen GTest::gtest_main)
if(TROUPE_HAS_CUDA)
  target_link_libraries(troupe_hip_tests PRIVATE troupe_standin_cudart)
endif()
troupe_add_tests(troupe_hip_tests)

find_library(TROUPE_HIP_LIBRARY amdhip64 HINTS ${TROUPE_HIP_INCLUDE_DIR}/../lib)
if(NOT TROUPE_HIP_LIBRARY)
  troupe_add_skip(the_real_hip_library libamdhip64)
  return()
endif()

add_executable(troupe_real_hip real_library.cpp)
target_include_directories(troupe_real_hip PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_real_hip PRIVATE troupe::troupe troupe_hip_headers ${CMAKE_DL_LIBS})
add_test(NAME the_real_hip_library_has_every_symbol_that_troupe_loads
  COMMAND troupe_real_hip symbols ${TROUPE_HIP_LIBRARY})
add_test(NAME the_real_hip_library_is_quiet_without_a_gpu
  COMMAND troupe_real_hip absence ${TROUPE_HIP_LIBRARY})
set_tests_properties(the_real_hip_library_is_quiet_without_a_gpu PROPERTIES
  FAIL_REGULAR_EXPRESSION . SKIP_RETURN_CODE 77)
