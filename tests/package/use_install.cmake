# Installs troupe and moves the prefix. Then builds and runs the README's example, with CMake and
# with pkg-config, and docs/caf.md's.

include(${CMAKE_CURRENT_LIST_DIR}/outside.cmake)

run(${CMAKE_COMMAND} -E compare_files ${example} ${SOURCE}/examples/readme.cpp)

run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${work}/first)
file(RENAME ${work}/first ${work}/prefix)
try_project(consumer -DCMAKE_PREFIX_PATH=${work}/prefix)
expect_output("NEEDED[^\n]*libtroupe[.]so[.][0-9]+]" readelf --dynamic ${work}/build/consumer)

if(EXISTS ${BUILD}/bin/troupe-serve)
  expect_output("--models DIR" ${work}/prefix/bin/troupe-serve --help)
endif()

file(GLOB_RECURSE description ${work}/prefix/troupe.pc)
cmake_path(GET description PARENT_PATH folder)
set(ENV{PKG_CONFIG_PATH} ${folder})
run(pkg-config --cflags --libs troupe)
separate_arguments(flags UNIX_COMMAND "${output}")
run(${COMPILER} -std=c++20 ${example} ${flags} -Wl,-rpath,${folder}/.. -o ${work}/by_hand)
expect_output(${squares} ${work}/by_hand)

extract_example(docs/caf.md ${work}/caf_example.cpp)
set(configure_with_caf ${CMAKE_COMMAND} -S ${SOURCE}/tests/package/caf_consumer
    -DCMAKE_PREFIX_PATH=${work}/prefix -DCMAKE_CXX_COMPILER=${COMPILER}
    -DEXAMPLE=${work}/caf_example.cpp)
run(${configure_with_caf} -B ${work}/caf -DCOMPONENTS=caf -DCAF_DIR=${CAF_DIR})
run(${CMAKE_COMMAND} --build ${work}/caf)
expect_output("^[*][*][*]\n$" ${work}/caf/consumer)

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
