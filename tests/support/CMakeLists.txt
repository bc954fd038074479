# It calls the CUDA runtime but links none: each executable chooses the stand-in or the real one.
add_library(troupe_test_support STATIC launch.cpp)
target_include_directories(troupe_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_test_support PUBLIC troupe::troupe GTest::gmock)
if(TROUPE_HAS_CUDA)
  target_compile_definitions(troupe_test_support PUBLIC TROUPE_WITH_CUDA)
  target_link_libraries(troupe_test_support PUBLIC troupe_cuda_headers)
endif()
