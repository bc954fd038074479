# The Python package, as the install component "python". A wheel holds just that.

set(only_on_request COMPONENT python EXCLUDE_FROM_ALL)

# The extension module is for one Python, and so only a wheel's build has it.
if(SKBUILD)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  file(GLOB host_sources CONFIGURE_DEPENDS host/*.cpp)
  nanobind_add_module(troupe_host NB_DOMAIN troupe NB_SUPPRESS_WARNINGS PROTECT_STACK ${host_sources})
  target_include_directories(troupe_host PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(troupe_host PRIVATE troupe)
  set_target_properties(troupe_host PROPERTIES
    OUTPUT_NAME _host INSTALL_RPATH $ORIGIN/lib UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  install(TARGETS troupe_host LIBRARY DESTINATION troupe ${only_on_request})
  install(FILES ${nanobind_DIR}/../../nanobind-${nanobind_VERSION}.dist-info/licenses/LICENSE
    DESTINATION troupe/licenses RENAME nanobind ${only_on_request})
endif()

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
