# NVIDIA's libraries are not built for the sanitizers.
if(TROUPE_SANITIZE)
  return()
endif()

if(NOT TROUPE_HAS_CUDA OR NOT EXISTS "${CUDAToolkit_NVCC_EXECUTABLE}")
  troupe_add_skip(on_a_real_gpu "CUDA Toolkit with nvcc")
  return()
endif()

# CMake's CUDA language would hand nvcc the options meant for g++, and clang-tidy those for nvcc.
# One pass of the front end gives machine code for Ampere, Ada and Hopper, and PTX for the rest.
set(kernel_objects "")
foreach(name kernels eigen_kernels thrust_kernels)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name}.o)
  add_custom_command(OUTPUT ${object}
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER} -std=c++20 -DNDEBUG
      -gencode "arch=compute_75,code=[compute_75,sm_80,sm_90]" --expt-relaxed-constexpr
      -diag-suppress=20012 # Eigen annotates functions that are defaulted.
      -Xcompiler=-fPIC,-O1 -I${PROJECT_SOURCE_DIR} -I${PROJECT_SOURCE_DIR}/include
      -isystem ${EIGEN3_INCLUDE_DIR} -MD -MF ${object}.d
      -c ${CMAKE_CURRENT_SOURCE_DIR}/${name}.cu -o ${object}
    DEPENDS ${name}.cu
    DEPFILE ${object}.d
    VERBATIM)
  list(APPEND kernel_objects ${object})
endforeach()

add_library(troupe_kernels SHARED ${kernel_objects})
set_target_properties(troupe_kernels PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(troupe_kernels PUBLIC troupe::troupe CUDA::cudart)

# It lies among the stand-ins under the same name, so one LD_LIBRARY_PATH replaces them all.
add_library(troupe_standin_kernels SHARED simulated_kernels.cpp)
set_target_properties(troupe_standin_kernels PROPERTIES
  OUTPUT_NAME troupe_kernels
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins)
target_link_libraries(troupe_standin_kernels PRIVATE troupe_standin_cudart)

# A RUNPATH yields to LD_LIBRARY_PATH, and lazy binding forgives what a stand-in lacks.
add_library(troupe_hardware STATIC hardware.cpp)
target_link_libraries(troupe_hardware PUBLIC troupe_test_support troupe_kernels)
target_link_options(troupe_hardware INTERFACE LINKER:--enable-new-dtags LINKER:-z,lazy)

add_executable(troupe_gpu_tests on_hardware.cpp probes_test.cpp)
target_include_directories(troupe_gpu_tests SYSTEM PRIVATE ${TROUPE_CCCL_INCLUDE_DIR})
target_link_libraries(troupe_gpu_tests PRIVATE troupe_conformance troupe_hardware)
add_test(NAME on_a_real_gpu COMMAND troupe_gpu_tests)
set_tests_properties(on_a_real_gpu PROPERTIES SKIP_RETURN_CODE 77)

add_executable(troupe_gpu_paging_tests paging_test.cpp)
target_link_libraries(troupe_gpu_paging_tests PRIVATE troupe_paging_suite troupe_hardware)
add_test(NAME paging_on_a_real_gpu COMMAND troupe_gpu_paging_tests)
set_tests_properties(paging_on_a_real_gpu PROPERTIES SKIP_RETURN_CODE 77)

# A program of its own, so that a host which lacks one of these libraries can still run the rest.
add_executable(troupe_gpu_library_tests libraries_test.cpp)
target_link_libraries(troupe_gpu_library_tests PRIVATE troupe_hardware)
add_test(NAME libraries_on_a_real_gpu COMMAND troupe_gpu_library_tests)
set_tests_properties(libraries_on_a_real_gpu PROPERTIES SKIP_RETURN_CODE 77)

add_executable(troupe_driver_costs driver_costs.cpp)
target_link_libraries(troupe_driver_costs PRIVATE troupe_hardware)

add_custom_target(troupe_bundle_parts)
add_dependencies(troupe_bundle_parts
  troupe_gpu_tests troupe_gpu_paging_tests troupe_gpu_library_tests troupe_driver_costs
  troupe_standin_kernels)
if(TARGET troupe_contenders)
  add_dependencies(troupe_bundle_parts troupe_contenders troupe-paging)
endif()

foreach(library cublas cublasLt cusolver cusparse)
  find_library(TROUPE_${library}_LIBRARY ${library} HINTS ${CUDAToolkit_LIBRARY_DIR})
  if(TROUPE_${library}_LIBRARY AND TARGET troupe_standin_${library})
    string(TOUPPER ${library} name)
    target_compile_definitions(troupe_gpu_library_tests PRIVATE TROUPE_HAS_${name})
    target_link_libraries(troupe_gpu_library_tests PRIVATE ${TROUPE_${library}_LIBRARY})
    add_dependencies(troupe_bundle_parts troupe_standin_${library})
  else()
    troupe_add_skip(${library}_on_a_real_gpu ${library})
  endif()
endforeach()

find_library(TROUPE_cudnn_LIBRARY cudnn HINTS ${CUDAToolkit_LIBRARY_DIR})
if(TROUPE_cudnn_LIBRARY AND TARGET troupe_standin_cudnn)
  add_executable(troupe_gpu_dnn_tests dnn_test.cpp)
  target_link_libraries(troupe_gpu_dnn_tests PRIVATE troupe_hardware ${TROUPE_cudnn_LIBRARY})
  add_test(NAME cudnn_on_a_real_gpu COMMAND troupe_gpu_dnn_tests)
  set_tests_properties(cudnn_on_a_real_gpu PROPERTIES SKIP_RETURN_CODE 77)
  add_dependencies(troupe_bundle_parts troupe_gpu_dnn_tests troupe_standin_cudnn)
else()
  troupe_add_skip(cudnn_on_a_real_gpu cudnn)
endif()
