find_package(Python3 3.9 COMPONENTS Interpreter)
if(NOT Python3_FOUND)
  troupe_add_skip(the_manual "Python 3")
  return()
endif()

set(check ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_manual.py)
add_test(NAME the_manual_shows_the_code_that_is_compiled COMMAND ${check} code)
add_test(NAME the_manual_has_no_broken_link COMMAND ${check} links)
add_test(NAME the_checks_of_the_manual_can_fail
  COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/check_manual_test.py)

if(TARGET troupe-batching)
  add_test(NAME the_generator_completes_every_request COMMAND troupe-batching)
else()
  troupe_add_skip(the_generator "examples or Asio")
endif()

if(NOT TARGET troupe-tutorial)
  troupe_add_skip(the_tutorial "examples")
  return()
endif()

set(steps 1 2 3)
if(TARGET troupe-tutorial-4 AND TARGET troupe_standin_cublas)
  list(APPEND steps 4 5)
  # So that the tutorial's one build command also makes the simulated GPU.
  add_dependencies(troupe-tutorial troupe_standin_cudart troupe_standin_cublas)
else()
  troupe_add_skip(the_tutorial_on_a_gpu "CUDA Toolkit")
endif()

foreach(step IN LISTS steps)
  set(name tutorial_step_${step}_prints_what_the_page_says)
  add_test(NAME ${name} COMMAND ${check} output $<TARGET_FILE:troupe-tutorial-${step}>)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT_MODIFICATION LD_LIBRARY_PATH=path_list_prepend:${PROJECT_BINARY_DIR}/standins)
endforeach()
