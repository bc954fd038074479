# The Python package, as the install component "python". A wheel holds just that.

set(only_on_request COMPONENT python EXCLUDE_FROM_ALL)

file(CONFIGURE OUTPUT _version.py CONTENT "__version__ = \"${PROJECT_VERSION}\"\n")
install(DIRECTORY troupe DESTINATION . ${only_on_request}
  PATTERN __pycache__ EXCLUDE PATTERN _version.pyi EXCLUDE)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/_version.py DESTINATION troupe ${only_on_request})

# PyTorch's allocator travels as source, and is compiled for the PyTorch that it finds.
install(DIRECTORY torch/ DESTINATION troupe/torch/source ${only_on_request})
install(FILES ../include/troupe/troupe.h DESTINATION troupe/include/troupe ${only_on_request})

find_program(TROUPE_PATCHELF patchelf)
install(CODE "
  set(library \"$<TARGET_SONAME_FILE:troupe>\")
  set(patchelf \"${TROUPE_PATCHELF}\")
  set(strip \"${CMAKE_STRIP}\")
  include(\"${PROJECT_SOURCE_DIR}/cmake/carry_libraries.cmake\")"
  ${only_on_request})
