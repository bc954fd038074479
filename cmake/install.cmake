include(CMakePackageConfigHelpers)

set(troupe_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/troupe)

install(TARGETS troupe EXPORT troupe)
install(DIRECTORY include/troupe TYPE INCLUDE)
install(FILES LICENSE TYPE DOC)

# The public headers need no other package, so the exported target is the whole configuration.
install(EXPORT troupe NAMESPACE troupe:: FILE troupe-config.cmake DESTINATION ${troupe_package_dir})
write_basic_package_version_file(${PROJECT_BINARY_DIR}/troupe-config-version.cmake
  COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/troupe-config-version.cmake DESTINATION ${troupe_package_dir})
