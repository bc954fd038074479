set(CMAKE_UNITY_BUILD_BATCH_SIZE 3)

# troupe.h from C. The directory's options include some that only C++ has.
enable_language(C)
add_executable(troupe_c_program c_program.c)
set_target_properties(troupe_c_program PROPERTIES
  C_STANDARD 99 C_EXTENSIONS OFF UNITY_BUILD OFF EXPORT_COMPILE_COMMANDS OFF LINKER_LANGUAGE CXX
  COMPILE_OPTIONS "-Wall;-Wextra;-Wpedantic;-Wstrict-prototypes;-Werror")
target_link_libraries(troupe_c_program PRIVATE troupe::troupe)
add_test(NAME the_c_interface_from_c COMMAND troupe_c_program)

find_path(TROUPE_DLPACK_INCLUDE_DIR dlpack/dlpack.h)

if(TROUPE_SANITIZE)
  troupe_add_skip(dlpack_with_numpy_and_pytorch "Python that is built for a sanitizer")
elseif(NOT TROUPE_TORCH_PYTHON)
  troupe_add_skip(dlpack_with_numpy_and_pytorch "PyTorch, which scripts/test installs")
else()
  add_library(troupe_dlpack_bridge MODULE dlpack_bridge.cpp)
  target_include_directories(troupe_dlpack_bridge PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(troupe_dlpack_bridge PRIVATE troupe::troupe)
  set_target_properties(troupe_dlpack_bridge
    PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  # Debian's header is too old for versioned tensors, and PyTorch's copy is not.
  configure_file(${TROUPE_TORCH_FOLDER}/include/ATen/dlpack.h pytorchs/dlpack/dlpack.h COPYONLY)
  target_include_directories(troupe_dlpack_bridge
    SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/pytorchs)
  add_test(NAME dlpack_with_numpy_and_pytorch COMMAND ${TROUPE_TORCH_PYTHON}
    ${CMAKE_CURRENT_SOURCE_DIR}/dlpack_test.py $<TARGET_FILE:troupe_dlpack_bridge>)
endif()

if(NOT TROUPE_HAS_CUDA)
  troupe_add_skip(interop_on_a_gpu "CUDA Toolkit")
  return()
endif()

add_executable(troupe_interop_tests resources_test.cpp user_objects.cpp)
find_path(TROUPE_CCCL_INCLUDE_DIR cuda/memory_resource
  HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl REQUIRED)
target_include_directories(troupe_interop_tests SYSTEM PRIVATE ${TROUPE_CCCL_INCLUDE_DIR})
target_link_libraries(troupe_interop_tests
  PRIVATE troupe_test_support troupe_standin_cudart GTest::gtest_main)
if(TROUPE_DLPACK_INCLUDE_DIR)
  target_sources(troupe_interop_tests PRIVATE dlpack_test.cpp)
  target_include_directories(troupe_interop_tests SYSTEM PRIVATE ${TROUPE_DLPACK_INCLUDE_DIR})
else()
  troupe_add_skip(dlpack "DLPack header")
endif()
troupe_add_tests(troupe_interop_tests LABEL reads_environment)

# A program of its own, since the C interface's runtime would not survive a reset of the simulator.
add_executable(troupe_c_api_tests
  c_api_test.cpp c_budget_test.cpp c_exit_test.cpp c_paging_test.cpp torch_hooks_test.cpp)
target_link_libraries(troupe_c_api_tests
  PRIVATE troupe_test_support troupe_standin_cudart GTest::gtest_main)
foreach(pages on off)
  add_test(NAME the_c_interface_with_virtual_memory_${pages} COMMAND troupe_c_api_tests)
  set_tests_properties(the_c_interface_with_virtual_memory_${pages}
    PROPERTIES ENVIRONMENT TROUPE_VIRTUAL_MEMORY=${pages} LABELS reads_environment)
endforeach()
