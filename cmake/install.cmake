include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(troupe_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/troupe)

# A CAF or spdlog outside the system's folders must still be found from the installed library.
set_target_properties(troupe PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS troupe EXPORT troupe INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/troupe TYPE INCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/troupe TYPE INCLUDE)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/troupe RENAME copyright)

install(EXPORT troupe NAMESPACE troupe:: FILE troupe-targets.cmake DESTINATION ${troupe_package_dir})
configure_file(cmake/troupe-config.cmake.in troupe-config.cmake @ONLY)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/troupe-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/troupe-config.cmake
  ${PROJECT_BINARY_DIR}/troupe-config-version.cmake
  cmake/find_caf.cmake
  DESTINATION ${troupe_package_dir})

# Like the CMake package, it finds the rest from where it lies, so the prefix may be chosen late, or moved.
file(RELATIVE_PATH troupe_pkgconfig_to_headers
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/troupe.pc.in troupe.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/troupe.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# troupe_install_programs(TARGET... [COMPONENT NAME]). Libraries outside the system's folders are
# looked for where they were at build time.
function(troupe_install_programs)
  cmake_parse_arguments(PARSE_ARGV 0 given "" COMPONENT "")
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  foreach(program ${given_UNPARSED_ARGUMENTS})
    set_property(TARGET ${program} APPEND PROPERTY INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
    set_property(TARGET ${program} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  endforeach()
  install(TARGETS ${ARGN})
endfunction()
