# Builds lib<name>.so.<major> with the soname and the symbol version of the toolkit's own, so that
# LD_LIBRARY_PATH can put it under a program that was linked against the real library.
function(troupe_add_standin name major prefix)
  set(target troupe_standin_${name})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${name}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT
    "lib${name}.so.${major} { global: ${prefix}*; local: *; };\n")

  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${name}
    SOVERSION ${major}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins
    LINK_DEPENDS ${script})
  target_link_libraries(${target} PUBLIC troupe_sim troupe_cuda_headers)

  # A test that links a stand-in loads it even if only troupe calls it, and gets it even if
  # LD_LIBRARY_PATH leads to the real library.
  target_link_options(${target}
    PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete
    INTERFACE LINKER:--no-as-needed LINKER:--disable-new-dtags)
endfunction()

# Builds the stand-in for a library that has a version of its own, if its header is there.
function(troupe_add_versioned_standin name header macro)
  find_file(TROUPE_${name}_HEADER ${header} HINTS ${CUDAToolkit_INCLUDE_DIRS})
  if(NOT TROUPE_${name}_HEADER)
    return()
  endif()
  file(STRINGS ${TROUPE_${name}_HEADER} definition REGEX "#define ${macro} +[0-9]+")
  string(REGEX MATCH "[0-9]+" major "${definition}")
  troupe_add_standin(${name} ${major} ${name} ${name}.cpp)
  cmake_path(GET TROUPE_${name}_HEADER PARENT_PATH directory)
  target_include_directories(troupe_standin_${name} SYSTEM PUBLIC ${directory})
endfunction()

add_library(troupe_simulated_runtime OBJECT
  cuda_driver.cpp cuda_errors.cpp cudart.cpp cudart_streams.cpp)
target_link_libraries(troupe_simulated_runtime PUBLIC troupe_sim troupe_cuda_headers)

troupe_add_standin(cudart ${CUDAToolkit_VERSION_MAJOR} cuda $<TARGET_OBJECTS:troupe_simulated_runtime>)
troupe_add_standin(cublas ${CUDAToolkit_VERSION_MAJOR} cublas cublas.cpp)
troupe_add_standin(cublasLt ${CUDAToolkit_VERSION_MAJOR} cublasLt cublas_lt.cpp)
troupe_add_versioned_standin(cudnn cudnn_version.h CUDNN_MAJOR)
troupe_add_versioned_standin(cusolver cusolver_common.h CUSOLVER_VER_MAJOR)
troupe_add_versioned_standin(cusparse cusparse.h CUSPARSE_VER_MAJOR)

# What scripts/simulate preloads: one library that takes the driver's name, and whose functions come
# before those of NVIDIA's own runtime and cuBLAS. Those still load, so a program links whatever it
# likes, and a function that is not simulated fails for want of a driver. Python has no sanitizer.
if(NOT TROUPE_SANITIZE)
  add_library(troupe_preload SHARED
    cublas.cpp cublas_lt.cpp
    preload/control.cpp preload/kernels.cpp preload/libcuda.cpp preload/products.cpp)
  set_target_properties(troupe_preload PROPERTIES
    OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/preload)
  target_link_libraries(troupe_preload PRIVATE troupe_simulated_runtime)

  # Preloaded before it for ONNX Runtime. It is apart because NVIDIA's cuDNN would crash on these
  # handles, where without them PyTorch gets an error.
  if(TARGET troupe_standin_cudnn)
    add_library(troupe_preload_onnx MODULE cudnn.cpp preload/onnx_runtime.cpp)
    set_target_properties(troupe_preload_onnx PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/preload)
    target_include_directories(troupe_preload_onnx SYSTEM PRIVATE
      $<TARGET_PROPERTY:troupe_standin_cudnn,INTERFACE_INCLUDE_DIRECTORIES>)
    target_link_libraries(troupe_preload_onnx PRIVATE
      troupe_preload troupe_sim troupe_cuda_headers ${CMAKE_DL_LIBS})
  endif()
endif()

add_executable(troupe_sim_tests
  tests/blas_test.cpp
  tests/capture_test.cpp
  tests/devices_test.cpp
  tests/errors_test.cpp
  tests/graphs_test.cpp
  tests/libraries_test.cpp
  tests/memory_test.cpp
  tests/misuse_test.cpp
  tests/ordering_test.cpp
  tests/streams_test.cpp
  tests/virtual_memory_test.cpp)
set_target_properties(troupe_sim_tests PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(troupe_sim_tests PRIVATE
  troupe_standin_cudart troupe_standin_cublas troupe_standin_cublasLt
  GTest::gmock GTest::gtest_main)
foreach(name cudnn cusolver cusparse)
  if(TARGET troupe_standin_${name})
    target_link_libraries(troupe_sim_tests PRIVATE troupe_standin_${name})
    target_compile_definitions(troupe_sim_tests PRIVATE TROUPE_HAS_${name})
  endif()
endforeach()
troupe_add_tests(troupe_sim_tests TEST_PREFIX sim.)
