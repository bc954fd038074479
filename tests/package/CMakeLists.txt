add_test(NAME the_structure_check_can_fail COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/structure_test.sh)

# A sanitized library cannot be loaded by a program that was built without the sanitizer.
if(TROUPE_SANITIZE)
  return()
endif()

function(troupe_add_outside_test source script)
  set(name the_readme_example_runs_from_${source})
  foreach(tool IN LISTS ARGN)
    find_program(found_${tool} ${tool} NO_CACHE)
    if(NOT found_${tool})
      troupe_add_skip(${name} ${tool})
      return()
    endif()
  endforeach()
  add_test(NAME ${name}
    COMMAND ${CMAKE_COMMAND}
      -DSOURCE=${PROJECT_SOURCE_DIR} -DBUILD=${PROJECT_BINARY_DIR} -DCOMPILER=${CMAKE_CXX_COMPILER}
      -DCAF_DIR=${CAF_DIR} -P ${CMAKE_CURRENT_SOURCE_DIR}/${script})
endfunction()

troupe_add_outside_test(a_git_url use_git.cmake git)
if(TROUPE_INSTALL)
  troupe_add_outside_test(an_install use_install.cmake pkg-config readelf)
endif()
if(TROUPE_INSTALL AND TROUPE_CAF_core_LIBRARY MATCHES "^/usr/lib")
  troupe_add_outside_test(the_deb use_deb.cmake dpkg-shlibdeps file)
else()
  troupe_add_skip(the_readme_example_runs_from_the_deb "CAF from a Debian package")
endif()

if(TARGET troupe_bundle_parts)
  add_test(NAME the_bundle_runs_elsewhere_on_its_own_libraries
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/bundle_test.sh ${PROJECT_BINARY_DIR})
else()
  troupe_add_skip(the_bundle_runs_elsewhere_on_its_own_libraries "CUDA Toolkit with nvcc")
endif()
