set(python ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
if(NOT TARGET troupe-replay OR NOT EXISTS ${PROJECT_SOURCE_DIR}/build/venv/installed)
  troupe_add_skip(reports "troupe-replay, or no pytest, which scripts/test installs")
  return()
endif()

add_executable(troupe_workload workload.cpp)
target_link_libraries(troupe_workload PRIVATE troupe_example_base)
add_dependencies(troupe_workload troupe-replay)

set(environment WORKLOAD=$<TARGET_FILE:troupe_workload> REPLAY=$<TARGET_FILE:troupe-replay>
  PYTHONDONTWRITEBYTECODE=1)
if(TARGET troupe_standin_cudart)
  add_dependencies(troupe_workload troupe_standin_cudart)
  list(APPEND environment STANDINS=${PROJECT_BINARY_DIR}/standins)
endif()

add_test(NAME reports COMMAND ${python} -m pytest WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
set_tests_properties(reports PROPERTIES ENVIRONMENT "${environment}" LABELS reads_environment)

if(TROUPE_SANITIZE)
  return()
elseif(TROUPE_TORCH_PYTHON)
  add_test(NAME pytorch_opens_a_snapshot
    COMMAND ${TROUPE_TORCH_PYTHON} ${CMAKE_CURRENT_SOURCE_DIR}/open_in_pytorch.py
      $<TARGET_FILE:troupe_workload>)
else()
  troupe_add_skip(pytorch_opens_a_snapshot "PyTorch, which scripts/test installs")
endif()
