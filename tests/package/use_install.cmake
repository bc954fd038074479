# Installs troupe, then builds and runs the README's first C++ block, and docs/caf.md's, as
# outside projects.

set(work ${BUILD}/tests/package/work)
file(REMOVE_RECURSE ${work})

file(READ ${SOURCE}/README.md readme)
string(REGEX MATCH "```cpp\n([^`]*)```" block "${readme}")
file(READ ${SOURCE}/examples/readme.cpp example)
if(NOT CMAKE_MATCH_1 STREQUAL example)
  message(FATAL_ERROR "The README's example differs from examples/readme.cpp")
endif()

macro(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
endmacro()

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/prefix)
run(${CMAKE_COMMAND} -S ${SOURCE}/tests/package/consumer -B ${work}/build
    -DCMAKE_PREFIX_PATH=${work}/prefix -DCMAKE_CXX_COMPILER=${COMPILER}
    -DEXAMPLE=${SOURCE}/examples/readme.cpp)
run(${CMAKE_COMMAND} --build ${work}/build)
run(${work}/build/consumer)
if(NOT output STREQUAL "1\n4\n9\n")
  message(FATAL_ERROR "The example printed: ${output}")
endif()

file(READ ${SOURCE}/docs/caf.md page)
string(REGEX MATCH "```cpp\n([^`]*)```" block "${page}")
file(WRITE ${work}/caf_example.cpp "${CMAKE_MATCH_1}")
set(configure_with_caf ${CMAKE_COMMAND} -S ${SOURCE}/tests/package/caf_consumer
    -DCMAKE_PREFIX_PATH=${work}/prefix -DCMAKE_CXX_COMPILER=${COMPILER}
    -DEXAMPLE=${work}/caf_example.cpp)
run(${configure_with_caf} -B ${work}/caf -DCOMPONENTS=caf -DCAF_DIR=${CAF_DIR})
run(${CMAKE_COMMAND} --build ${work}/caf)
run(${work}/caf/consumer)
if(NOT output STREQUAL "***\n")
  message(FATAL_ERROR "The CAF example printed: ${output}")
endif()

function(expect_mismatch)
  execute_process(COMMAND ${ARGN} RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE complaint)
  if(NOT failed OR NOT complaint MATCHES "troupe was built with CAF [0-9]")
    message(FATAL_ERROR "Another CAF was not refused by ${ARGN}: ${complaint}")
  endif()
endfunction()

set(other ${SOURCE}/tests/package/other_caf)
expect_mismatch(${configure_with_caf} -B ${work}/component -DCAF_DIR=${other} -DCOMPONENTS=caf)
expect_mismatch(${configure_with_caf} -B ${work}/later -DCAF_DIR=${other} -DALSO_FIND_CAF=ON)
expect_mismatch(${COMPILER} -std=c++20 -fsyntax-only -Wfatal-errors -I${other}
                -I${work}/prefix/include ${work}/caf_example.cpp)
