find_package(GTest REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
include(GoogleTest)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
set(CMAKE_GTEST_DISCOVER_TESTS_DISCOVERY_MODE PRE_TEST)

# GoogleTest's headers take far longer to compile and to lint than a test does, so files share them.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 7)

# Stands in for tests that cannot be built here, so that their absence shows.
function(troupe_add_skip name missing)
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: no ${missing}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION Skipped)
endfunction()

# Registers a GoogleTest program. A sanitizer takes longer to start than most tests take to run, so
# under one they share a few processes.
function(troupe_add_tests program)
  cmake_parse_arguments(PARSE_ARGV 1 given "" "LABEL" "")
  if(NOT given_LABEL)
    set(given_LABEL sets_its_own_config)
  endif()
  if(NOT TROUPE_SANITIZE)
    gtest_discover_tests(${program} NO_PRETTY_VALUES ${given_UNPARSED_ARGUMENTS}
      PROPERTIES LABELS "${given_LABEL}")
    return()
  endif()
  foreach(shard 0 1 2)
    add_test(NAME ${program}_${shard} COMMAND ${program})
    set_tests_properties(${program}_${shard} PROPERTIES
      ENVIRONMENT "GTEST_TOTAL_SHARDS=3;GTEST_SHARD_INDEX=${shard}" LABELS "${given_LABEL}")
  endforeach()
endfunction()

# An interpreter that has PyTorch and NumPy, or empty.
if(NOT TROUPE_TORCH_PYTHON AND EXISTS ${PROJECT_SOURCE_DIR}/build/pytorch-cuda/installed)
  set(TROUPE_TORCH_PYTHON ${PROJECT_SOURCE_DIR}/build/pytorch-cuda/bin/python)
endif()
if(TROUPE_TORCH_PYTHON)
  execute_process(COMMAND ${TROUPE_TORCH_PYTHON} -c
      "import importlib.util; print(importlib.util.find_spec('torch').submodule_search_locations[0])"
    OUTPUT_VARIABLE TROUPE_TORCH_FOLDER OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
endif()

add_subdirectory(doubles/sim)
if(TROUPE_HAS_CUDA)
  add_subdirectory(doubles/cuda)
endif()
if(TROUPE_HAS_HIP)
  add_subdirectory(doubles/hip)
endif()
add_subdirectory(doubles/xpu)

# The tests' own code runs for far less time than optimising it would take.
add_compile_options(-O0)

add_subdirectory(support)
add_subdirectory(unit)
add_subdirectory(conformance)
add_subdirectory(cuda)
add_subdirectory(hip)
add_subdirectory(xpu)
add_subdirectory(model)
add_subdirectory(handles)
add_subdirectory(full_driver)
add_subdirectory(interop)
add_subdirectory(python)
add_subdirectory(host)
add_subdirectory(headers)
add_subdirectory(gpu)
add_subdirectory(asio)
add_subdirectory(caf)
add_subdirectory(process)
add_subdirectory(tools)
add_subdirectory(docs)
add_subdirectory(reports)
add_subdirectory(fuzz)
add_subdirectory(script)
add_subdirectory(serve)
add_subdirectory(decode)
add_subdirectory(package)
