# Runs at install time. Copies `library` into the Python package, with all that it needs beyond the
# C and C++ runtimes, and makes each find the others beside itself.

if(NOT patchelf)
  message(FATAL_ERROR "The Python package needs patchelf.")
endif()
set(package $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/troupe)
file(MAKE_DIRECTORY ${package}/lib ${package}/licenses)
file(GET_RUNTIME_DEPENDENCIES LIBRARIES ${library}
  RESOLVED_DEPENDENCIES_VAR needed
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")

foreach(path IN LISTS library needed)
  cmake_path(GET path FILENAME name)
  file(REAL_PATH ${path} original) # A wheel cannot hold a link.
  file(COPY_FILE ${original} ${package}/lib/${name})
  execute_process(COMMAND ${strip} --strip-unneeded ${package}/lib/${name} COMMAND_ERROR_IS_FATAL ANY)
  execute_process(COMMAND ${patchelf} --set-rpath $ORIGIN ${package}/lib/${name}
    COMMAND_ERROR_IS_FATAL ANY)

  execute_process(COMMAND dpkg-query --search ${original} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" owner "${owner}")
  if(owner AND EXISTS /usr/share/doc/${owner}/copyright)
    file(COPY_FILE /usr/share/doc/${owner}/copyright ${package}/licenses/${owner})
  endif()
endforeach()
