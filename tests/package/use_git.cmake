# Commits the sources to a repository, which a project then fetches and builds as a part of itself.

include(${CMAKE_CURRENT_LIST_DIR}/outside.cmake)

foreach(part CMakeLists.txt LICENSE actors base cmake devices include runtime)
  file(COPY ${SOURCE}/${part} DESTINATION ${work}/troupe)
endforeach()
set(git git -C ${work}/troupe -c user.name=test -c user.email=test@localhost -c commit.gpgsign=false)
run(${git} init --quiet --initial-branch=main)
run(${git} add .)
run(${git} commit --quiet --message=Sources)

# The project checks that it is left with no such settings.
unset(ENV{CXXFLAGS})
unset(ENV{CMAKE_BUILD_TYPE})
try_project(fetcher -DREPOSITORY=file://${work}/troupe)

run(${CMAKE_COMMAND} --install ${work}/build --prefix ${work}/prefix)
expect_output("Total Tests: 0" ${CMAKE_CTEST_COMMAND} --test-dir ${work}/build --show-only)
if(EXISTS ${work}/prefix OR EXISTS ${work}/build/CPackConfig.cmake)
  message(FATAL_ERROR "troupe has added itself to what the project installs or packs")
endif()

file(READ ${work}/build/compile_commands.json commands)
string(REGEX MATCH "\"command\": [^\n]*example[.]cpp" command "${commands}")
if(NOT command OR command MATCHES " -[WfOD]")
  message(FATAL_ERROR "troupe's flags have reached the project's own code: ${command}")
endif()
