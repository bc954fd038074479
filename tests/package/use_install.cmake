# Installs troupe, then builds and runs the README's first C++ block as an outside project.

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
