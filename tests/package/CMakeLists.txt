add_test(NAME the_structure_check_can_fail COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/structure_test.sh)

# A sanitized library cannot be loaded by a program that was built without the sanitizer.
if(TROUPE_SANITIZE)
  return()
endif()

add_test(NAME the_readme_example_builds_against_an_install
  COMMAND ${CMAKE_COMMAND}
    -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER}
    -DCAF_DIR=${CAF_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/use_install.cmake)

if(TARGET troupe_bundle_parts)
  add_test(NAME the_bundle_runs_elsewhere_on_its_own_libraries
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bundle_test.sh ${PROJECT_BINARY_DIR})
else()
  troupe_add_skip(the_bundle_runs_elsewhere_on_its_own_libraries "CUDA Toolkit with nvcc")
endif()
