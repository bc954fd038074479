if(TROUPE_BUILD_EXAMPLES)
  add_library(troupe_fast_share STATIC fast_share/knapsack.cpp fast_share/requests.cpp)
  target_link_libraries(troupe_fast_share PUBLIC troupe_replay_core)
  add_executable(troupe-fast-share fast_share/main.cpp)
  target_link_libraries(troupe-fast-share PRIVATE troupe_fast_share)

  add_executable(troupe-packing packing.cpp)
  target_link_libraries(troupe-packing PRIVATE troupe_plan_core)
endif()

add_executable(troupe-overload overload.cpp)
target_link_libraries(troupe-overload PRIVATE troupe::troupe)

if(NOT TROUPE_HAS_CUDA)
  message(STATUS "troupe: not building the benchmarks, which compare with the CUDA Toolkit's CUB")
  return()
endif()

# CUDA 13 moved CUB into a folder of its own.
find_path(TROUPE_CUB_INCLUDE_DIR cub/util_allocator.cuh
  HINTS ${CUDAToolkit_INCLUDE_DIRS} PATH_SUFFIXES cccl REQUIRED)

# A libcudart with an H100's prices. It has the real one's soname, so troupe finds it loaded.
set(script ${CMAKE_CURRENT_BINARY_DIR}/cudart.map)
file(CONFIGURE OUTPUT ${script} CONTENT
  "libcudart.so.${CUDAToolkit_VERSION_MAJOR} { global: cuda*; priced_*; local: *; };\n")
add_library(troupe_priced_cudart SHARED
  priced_cudart/memory.cpp priced_cudart/runtime.cpp priced_cudart/streams.cpp)
set_target_properties(troupe_priced_cudart PROPERTIES
  OUTPUT_NAME cudart
  SOVERSION ${CUDAToolkit_VERSION_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/benchmarks
  LINK_DEPENDS ${script})
target_link_libraries(troupe_priced_cudart PUBLIC troupe_cuda_headers)
target_include_directories(troupe_priced_cudart PUBLIC ${PROJECT_SOURCE_DIR})
target_link_options(troupe_priced_cudart PRIVATE LINKER:--version-script=${script})

add_executable(troupe-scaling scaling.cpp)
target_link_libraries(troupe-scaling PRIVATE troupe::troupe troupe_priced_cudart)
target_link_options(troupe-scaling PRIVATE LINKER:--no-as-needed)

# A stray LD_LIBRARY_PATH must not change what is measured. LD_PRELOAD asks for the real runtime.
target_link_options(troupe-scaling PRIVATE LINKER:--disable-new-dtags)

if(TROUPE_BUILD_EXAMPLES)
  add_subdirectory(compare)

  add_executable(troupe-paging paging.cpp paging_counts.cpp paging_times.cpp)
  target_link_libraries(troupe-paging PRIVATE troupe_compare_harness)
  target_link_options(troupe-paging PRIVATE LINKER:--disable-new-dtags)
endif()
