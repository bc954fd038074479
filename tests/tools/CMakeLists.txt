if(NOT TARGET troupe-replay)
  return()
endif()

find_package(nlohmann_json REQUIRED)

add_executable(troupe_tool_tests
  numbers_test.cpp
  pipeline_test.cpp
  plan_test.cpp
  process.cpp
  progress_test.cpp
  reader_test.cpp
  replay_test.cpp
  search_test.cpp
  verifier_test.cpp)

# One thread replays each trace, so they would take ThreadSanitizer minutes and show it little.
if(TROUPE_SANITIZE MATCHES thread)
  troupe_add_skip(the_sample_traces "concurrent callers for ThreadSanitizer to check")
else()
  target_sources(troupe_tool_tests PRIVATE traces_test.cpp)
endif()

target_link_libraries(troupe_tool_tests
  PRIVATE troupe_replay_core nlohmann_json::nlohmann_json GTest::gmock GTest::gtest_main)
set_target_properties(troupe_tool_tests
  PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_dependencies(troupe_tool_tests troupe-pipeline troupe-plan troupe-replay)

set(packing "")
if(TARGET troupe-packing)
  add_dependencies(troupe_tool_tests troupe-packing)
  set(packing $<TARGET_FILE:troupe-packing>)
endif()

# These stay empty without the toolkit, and the tests that need them skip.
set(standins "")
set(faulty_cudart "")
if(TARGET troupe_standin_cudart)
  add_library(troupe_faulty_cudart MODULE faulty_cudart.cpp)
  target_link_libraries(troupe_faulty_cudart
    PRIVATE troupe_standin_cudart troupe_cuda_headers ${CMAKE_DL_LIBS})
  # It names no symbol of the stand-in, but lends all of them to whoever opens it.
  target_link_options(troupe_faulty_cudart PRIVATE LINKER:--no-as-needed)
  set_target_properties(troupe_faulty_cudart
    PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(troupe_tool_tests troupe_faulty_cudart troupe_standin_cudart)
  set(standins ${PROJECT_BINARY_DIR}/standins)
  set(faulty_cudart $<TARGET_FILE:troupe_faulty_cudart>)
endif()

set(has_cublas false)
if(TARGET troupe_standin_cublas AND TARGET CUDA::cublas)
  add_dependencies(troupe_tool_tests troupe_standin_cublas)
  set(has_cublas true)
endif()

target_compile_definitions(troupe_tool_tests PRIVATE
  REPLAY_PROGRAM="$<TARGET_FILE:troupe-replay>"
  PLAN_PROGRAM="$<TARGET_FILE:troupe-plan>"
  PACKING_PROGRAM="${packing}"
  PIPELINE_PROGRAM="$<TARGET_FILE:troupe-pipeline>"
  TRACES_DIRECTORY="${PROJECT_SOURCE_DIR}/examples/traces"
  STANDINS_DIRECTORY="${standins}"
  FAULTY_CUDART="${faulty_cudart}"
  HAS_CUBLAS=${has_cublas})

troupe_add_tests(troupe_tool_tests LABEL reads_environment)

if(TARGET troupe_fast_share)
  add_executable(troupe_fast_share_tests fast_share_test.cpp)
  target_link_libraries(troupe_fast_share_tests
    PRIVATE troupe_fast_share troupe_test_support GTest::gtest_main)
  target_compile_definitions(troupe_fast_share_tests
    PRIVATE TRACES_DIRECTORY="${PROJECT_SOURCE_DIR}/examples/traces")
  troupe_add_tests(troupe_fast_share_tests)
endif()

if(NOT EXISTS ${PROJECT_SOURCE_DIR}/build/venv/installed)
  troupe_add_skip(replay_tools "pytest, which scripts/test installs")
  return()
endif()
foreach(name replay_tools snapshot)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/build/venv/bin/python -m pytest ${name}_test.py
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT
    "REPLAY_PROGRAM=$<TARGET_FILE:troupe-replay>;PYTHONPYCACHEPREFIX=${PROJECT_SOURCE_DIR}/build/pycache")
endforeach()
