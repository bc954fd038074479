# What `cpack` makes of the install: one .deb, whose dependencies come from its binaries.

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
# That is all but troupe-serve, which may need an ONNX Runtime and a cuBLAS that Debian lacks.
set(CPACK_INSTALL_CMAKE_PROJECTS ${PROJECT_BINARY_DIR} ${PROJECT_NAME} Unspecified /)
set(CPACK_PACKAGE_CONTACT "The troupe authors" CACHE STRING "The maintainer of the .deb")
set(CPACK_PACKAGE_DESCRIPTION "\
GPU and CPU memory, streams and library handles for inference servers.
This package has the C++20 library, its headers and its command-line tools.")

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# For the opt-in headers, and for the converter of snapshots.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "libasio-dev, libcaf-dev, libdlpack-dev, libeigen3-dev, python3")

include(CPack)
