include(CMakePackageConfigHelpers)

set(troupe_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/troupe)

install(TARGETS troupe EXPORT troupe)
install(DIRECTORY include/troupe TYPE INCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/include/troupe TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

install(EXPORT troupe NAMESPACE troupe:: FILE troupe-targets.cmake DESTINATION ${troupe_package_dir})
configure_file(cmake/troupe-config.cmake.in troupe-config.cmake @ONLY)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/troupe-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES
  ${PROJECT_BINARY_DIR}/troupe-config.cmake
  ${PROJECT_BINARY_DIR}/troupe-config-version.cmake
  cmake/find_caf.cmake
  DESTINATION ${troupe_package_dir})
