# One program for each contender. Those of PyTorch and RMM need what scripts/bench installs.

add_library(troupe_compare_harness STATIC
  cases/growth.cpp cases/traces.cpp cuda.cpp harness.cpp meter.cpp workloads.cpp)
target_link_libraries(troupe_compare_harness PUBLIC troupe_replay_core troupe_priced_cudart)
add_custom_target(troupe_contenders)

function(troupe_add_contender name)
  set(program troupe_compare_${name})
  add_executable(${program} ${name}.cpp)
  set_target_properties(${program} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(${program} PRIVATE troupe_compare_harness ${CMAKE_DL_LIBS} ${ARGN})
  # A stray LD_LIBRARY_PATH must not change what is measured. LD_PRELOAD asks for the real runtime.
  target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
  add_dependencies(troupe_contenders ${program})
endfunction()

troupe_add_contender(troupe)
target_sources(troupe_compare_troupe
  PRIVATE cases/commands.cpp cases/pressure.cpp messages.cpp)
troupe_add_contender(strand)
troupe_add_contender(malloc_async)
troupe_add_contender(cub)
target_include_directories(troupe_compare_cub SYSTEM PRIVATE ${TROUPE_CUB_INCLUDE_DIR})
file(GENERATE OUTPUT real_cudart.txt CONTENT "${CUDA_cudart_LIBRARY}")

set(pytorch ${PROJECT_SOURCE_DIR}/build/peers/pytorch)
if(EXISTS ${pytorch}/installed)
  troupe_add_contender(pytorch ${pytorch}/lib/libc10_cuda.so ${pytorch}/lib/libc10.so)
  target_include_directories(troupe_compare_pytorch SYSTEM PRIVATE ${pytorch}/include)
  # They need the newer libstdc++ that lies beside them, which the loader finds.
  target_link_options(troupe_compare_pytorch PRIVATE LINKER:--allow-shlib-undefined)
endif()

set(rmm ${PROJECT_SOURCE_DIR}/build/peers/rmm)
if(EXISTS ${rmm}/installed)
  troupe_add_contender(rmm)
  target_include_directories(troupe_compare_rmm SYSTEM
    PRIVATE for_rmm ${rmm}/include ${TROUPE_CUB_INCLUDE_DIR})
endif()
