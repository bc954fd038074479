if(NOT TARGET troupe-script)
  troupe_add_skip(script "troupe-script, which needs Lua 5.4")
  return()
endif()

# Scripts check themselves, and find `expect.lua` in the working directory.
function(troupe_add_script name)
  add_test(NAME script.${name} COMMAND troupe-script ${ARGN}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(script.${name} PROPERTIES LABELS reads_environment TIMEOUT 120)
endfunction()

file(GLOB scripts CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/script/samples/*.lua *_test.lua)
foreach(script IN LISTS scripts)
  get_filename_component(name ${script} NAME_WE)
  troupe_add_script(${name} ${script})
endforeach()

if(TARGET troupe_standin_cudart)
  troupe_add_script(on_gpu on_gpu.lua)
  troupe_add_script(regions_on_gpu regions_test.lua cuda:0)
  troupe_add_script(sparse_buffers_on_gpu sparse_buffers_test.lua cuda:0)
  set_tests_properties(script.on_gpu script.regions_on_gpu script.sparse_buffers_on_gpu
    PROPERTIES ENVIRONMENT TROUPE_CUDA_LIBRARY=$<TARGET_FILE:troupe_standin_cudart>)
else()
  troupe_add_skip(script.on_gpu "CUDA Toolkit")
endif()

# These look at the process from outside: its exit code, and what it writes.
foreach(name command_line mistakes)
  add_test(NAME script.${name}
    COMMAND bash ${CMAKE_CURRENT_SOURCE_DIR}/${name}_test.sh $<TARGET_FILE:troupe-script>)
endforeach()
