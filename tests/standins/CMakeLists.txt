# Builds lib<name>.so.<major> with the soname and the symbol version of the toolkit's own, so that
# LD_LIBRARY_PATH can put it under a program that was linked against the real library.
function(troupe_add_standin name prefix)
  set(target troupe_standin_${name})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT
    "lib${name}.so.${CUDAToolkit_VERSION_MAJOR} { global: ${prefix}*; local: *; };\n")

  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    SOVERSION ${CUDAToolkit_VERSION_MAJOR}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins
    LINK_DEPENDS ${script})
  target_link_libraries(${target} PUBLIC troupe_sim troupe_cuda_headers)

  # A test that links a stand-in loads it even if only troupe calls it, and gets it even if
  # LD_LIBRARY_PATH leads to the real library.
  target_link_options(${target}
    PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete
    INTERFACE LINKER:--no-as-needed LINKER:--disable-new-dtags)
endfunction()

troupe_add_standin(cudart cuda cuda_driver.cpp cuda_errors.cpp cudart.cpp)
troupe_add_standin(cublas cublas cublas.cpp)

add_executable(troupe_sim_tests
  tests/blas_test.cpp
  tests/errors_test.cpp
  tests/memory_test.cpp
  tests/misuse_test.cpp
  tests/ordering_test.cpp
  tests/streams_test.cpp
  tests/virtual_memory_test.cpp)
set_target_properties(troupe_sim_tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(troupe_sim_tests PRIVATE
  troupe_standin_cudart troupe_standin_cublas GTest::gmock GTest::gtest_main)
gtest_discover_tests(troupe_sim_tests TEST_PREFIX sim. DISCOVERY_MODE PRE_TEST)
