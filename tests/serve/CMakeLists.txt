set(python ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
if(NOT TARGET troupe-serve)
  troupe_add_skip(serve "troupe-serve, which needs RESTinio and prometheus-cpp")
  return()
elseif(NOT EXISTS ${PROJECT_SOURCE_DIR}/build/venv/installed)
  troupe_add_skip(serve "Python clients, which scripts/test installs")
  return()
endif()

# NumPy's own threads would spin on the cores that the server needs.
set(environment SERVE_PROGRAM=$<TARGET_FILE:troupe-serve> OPENBLAS_NUM_THREADS=1
  PYTHONPYCACHEPREFIX=${PROJECT_SOURCE_DIR}/build/pycache PYTHONDONTWRITEBYTECODE=
  LSAN_OPTIONS=print_suppressions=0:suppressions=lsan.supp)

add_library(troupe_failing_accepts MODULE failing_accepts.cpp)
list(APPEND environment SERVE_FAILING_ACCEPTS=$<TARGET_FILE:troupe_failing_accepts>)

function(troupe_add_serve_test name)
  add_test(NAME serve_${name} COMMAND ${python} -m pytest ${name}_test.py
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(serve_${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
endfunction()

troupe_add_serve_test(protocol)
troupe_add_serve_test(load)
troupe_add_serve_test(metrics)
troupe_add_serve_test(kserve)

if(TARGET troupe-small-server)
  list(APPEND environment SMALL_SERVER_PROGRAM=$<TARGET_FILE:troupe-small-server>)
  troupe_add_serve_test(example)
else()
  troupe_add_skip(serve_example "troupe-small-server")
endif()

get_target_property(features troupe-serve COMPILE_DEFINITIONS)
if(features MATCHES SERVE_HAS_CUBLAS)
  add_library(troupe_remote_control MODULE remote_control.cpp)
  target_link_libraries(troupe_remote_control PRIVATE troupe_standin_cudart)
  set_target_properties(troupe_remote_control
    PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(troupe_remote_control troupe_standin_cublas)
  list(APPEND environment SERVE_STANDINS=${PROJECT_BINARY_DIR}/standins
    SERVE_REMOTE_CONTROL=$<TARGET_FILE:troupe_remote_control>)
  troupe_add_serve_test(held_gpu)
else()
  troupe_add_skip(serve_held_gpu "cuBLAS")
endif()

if(features MATCHES SERVE_HAS_ONNX)
  troupe_add_serve_test(onnx)
  troupe_add_serve_test(answers)
  troupe_add_serve_test(repository)
  troupe_add_serve_test(model_loading)
  troupe_add_serve_test(model_paging)
  if(NOT TROUPE_SANITIZE MATCHES thread) # These start many servers, and send one request at a time.
    troupe_add_serve_test(operators)
    troupe_add_serve_test(guards)
  endif()
  if(NOT TROUPE_SANITIZE)
    troupe_add_serve_test(minilm)
  endif()
else()
  foreach(name onnx operators guards answers repository model_loading model_paging minilm)
    troupe_add_skip(serve_${name}
      "ONNX Runtime 1.24 and ONNX's headers. With micromamba on PATH, scripts/test installs it")
  endforeach()
endif()

if(features MATCHES SERVE_HAS_ONNX AND TARGET troupe_standin_cudart)
  list(APPEND environment SERVE_STANDINS=${PROJECT_BINARY_DIR}/standins)
  if(TARGET troupe-serve-cuda)
    list(APPEND environment SERVE_PROGRAM=$<TARGET_FILE:troupe-serve-cuda>)
  endif()
  troupe_add_serve_test(onnx_cuda)
else()
  troupe_add_skip(serve_onnx_cuda "ONNX Runtime 1.24 and CUDA's headers")
endif()
