# Shared by the scripts that use troupe as an outside project would. Each is given SOURCE, BUILD,
# COMPILER and CAF_DIR, and works in a folder of its own.

cmake_path(GET CMAKE_SCRIPT_MODE_FILE STEM script)
set(work ${BUILD}/tests/package/${script})
file(REMOVE_RECURSE ${work})
file(MAKE_DIRECTORY ${work})

macro(run)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
endmacro()

# Writes a page's first C++ block to a file.
function(extract_example page file)
  file(READ ${SOURCE}/${page} text)
  string(REGEX MATCH "```cpp\n([^`]*)```" block "${text}")
  file(WRITE ${file} "${CMAKE_MATCH_1}")
endfunction()

function(expect_output expected)
  run(${ARGN})
  if(NOT output MATCHES "${expected}")
    message(FATAL_ERROR "${ARGN} printed: ${output}")
  endif()
endfunction()

set(example ${work}/example.cpp)
set(squares "^1\n4\n9\n$")
extract_example(README.md ${example})

# Builds and runs the README's example in the project of that name.
function(try_project name)
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  run(${CMAKE_COMMAND} -S ${SOURCE}/tests/package/${name} -B ${work}/build
      -DCMAKE_CXX_COMPILER=${COMPILER} -DEXAMPLE=${example} -DCAF_DIR=${CAF_DIR}
      --no-warn-unused-cli ${ARGN})
  run(${CMAKE_COMMAND} --build ${work}/build --parallel ${cores})
  expect_output(${squares} ${work}/build/consumer)
endfunction()
