# The programs of docs/tutorial.md. The target troupe-tutorial builds them all.

add_custom_target(troupe-tutorial)

function(troupe_add_tutorial_step number source)
  add_executable(troupe-tutorial-${number} ${source})
  target_link_libraries(troupe-tutorial-${number} PRIVATE troupe::troupe)
  add_dependencies(troupe-tutorial troupe-tutorial-${number})
endfunction()

troupe_add_tutorial_step(1 1_buffer.cpp)
troupe_add_tutorial_step(2 2_streams.cpp)
troupe_add_tutorial_step(3 3_budget.cpp)

if(TROUPE_HAS_CUDA AND TARGET CUDA::cublas)
  troupe_add_tutorial_step(4 4_gpu.cpp)
  troupe_add_tutorial_step(5 5_pipeline.cpp)
  foreach(program troupe-tutorial-4 troupe-tutorial-5)
    target_link_libraries(${program} PRIVATE CUDA::cublas CUDA::cudart)
    # A RUNPATH, unlike an RPATH, lets LD_LIBRARY_PATH choose the simulated GPU's libraries.
    target_link_options(${program} PRIVATE LINKER:--enable-new-dtags LINKER:--as-needed)
  endforeach()
endif()
