# Finds CAF, for troupe's build and for its installed package.
#
# troupe_find_caf(VERSION_VARIABLE COMPONENT...) defines CAF::core and the like where it can, and sets
# the variable to CAF's version, or to nothing. A CAF that the project has found already is kept.
function(troupe_find_caf version_variable)
  if(NOT TARGET CAF::core)
    find_package(OpenSSL QUIET) # CAF's package may name it without finding it.
    find_package(CAF CONFIG QUIET)
  endif()

  # CAF 0.17 has no CMake package.
  if(NOT TARGET CAF::core)
    find_path(TROUPE_CAF_INCLUDE_DIR caf/actor_system.hpp)
    foreach(component IN LISTS ARGN)
      find_library(TROUPE_CAF_${component}_LIBRARY caf_${component})
      if(TROUPE_CAF_INCLUDE_DIR AND TROUPE_CAF_${component}_LIBRARY)
        add_library(CAF::${component} INTERFACE IMPORTED)
        target_include_directories(CAF::${component} INTERFACE ${TROUPE_CAF_INCLUDE_DIR})
        target_link_libraries(CAF::${component} INTERFACE ${TROUPE_CAF_${component}_LIBRARY})
      endif()
    endforeach()
  endif()

  troupe_caf_version(version)
  set(${version_variable} ${version} PARENT_SCOPE)
endfunction()

# Sets the variable to the version in the headers of CAF::core, or to nothing.
function(troupe_caf_version variable)
  set(${variable} "" PARENT_SCOPE)
  if(NOT TARGET CAF::core)
    return()
  endif()
  get_target_property(folders CAF::core INTERFACE_INCLUDE_DIRECTORIES)
  list(TRANSFORM folders REPLACE "^\\$<BUILD_INTERFACE:(.*)>$" "\\1")
  set(text "")
  foreach(folder IN LISTS folders)
    foreach(header ${folder}/caf/config.hpp ${folder}/caf/detail/build_config.hpp)
      if(EXISTS ${header})
        file(STRINGS ${header} lines REGEX "define CAF_VERSION")
        string(APPEND text "${lines};")
      endif()
    endforeach()
  endforeach()

  if(text MATCHES "CAF_VERSION_STR \"([0-9.]+)")
    set(${variable} ${CMAKE_MATCH_1} PARENT_SCOPE)
  elseif(text MATCHES "CAF_VERSION ([0-9]+)")
    math(EXPR major "${CMAKE_MATCH_1} / 10000")
    math(EXPR minor "${CMAKE_MATCH_1} / 100 % 100")
    math(EXPR patch "${CMAKE_MATCH_1} % 100")
    set(${variable} ${major}.${minor}.${patch} PARENT_SCOPE)
  endif()
endfunction()
