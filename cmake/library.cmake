file(GLOB_RECURSE troupe_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  base/*.cpp devices/*.cpp actors/*.cpp runtime/*.cpp)
if(NOT TROUPE_HAS_CUDA)
  list(FILTER troupe_sources EXCLUDE REGEX "^devices/cuda/")
endif()
if(NOT TROUPE_HAS_HIP)
  list(FILTER troupe_sources EXCLUDE REGEX "^devices/hip/")
endif()

# The objects are a target of their own, so that unit tests can reach what libtroupe.so hides.
add_library(troupe_objects OBJECT ${troupe_sources})
target_include_directories(troupe_objects PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(troupe_objects
  PUBLIC spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE CAF::core nlohmann_json::nlohmann_json)
set_property(SOURCE actors/host/actor_host.cpp runtime/caf/device_server.cpp
  PROPERTY INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/include)
# Nobody replaces a function of troupe's, so its own calls need not go through the loader.
target_compile_options(troupe_objects PRIVATE -fno-semantic-interposition)
set_target_properties(troupe_objects PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)

if(TROUPE_HAS_CUDA)
  target_compile_definitions(troupe_objects PRIVATE TROUPE_WITH_CUDA)
  target_link_libraries(troupe_objects PRIVATE troupe_cuda_headers)
endif()

if(TROUPE_HAS_HIP)
  target_compile_definitions(troupe_objects PRIVATE TROUPE_WITH_HIP)
  target_link_libraries(troupe_objects PRIVATE troupe_hip_headers)
endif()

# The files of a folder share their headers, which take far longer to compile than they do.
set_target_properties(troupe_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS troupe_sources)
  cmake_path(GET source PARENT_PATH folder)
  # These go together, so that an allocation by the shortcut is inlined.
  string(REPLACE actors/heap actors/shared folder ${folder})
  string(REPLACE runtime/memory runtime/api folder ${folder})
  string(MAKE_C_IDENTIFIER ${folder} group)
  set_property(SOURCE ${source} PROPERTY UNITY_GROUP ${group})
endforeach()

add_library(troupe SHARED)
add_library(troupe::troupe ALIAS troupe)
target_link_libraries(troupe PRIVATE troupe_objects)
target_compile_features(troupe PUBLIC cxx_std_20)
target_include_directories(troupe PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
set_target_properties(troupe PROPERTIES
  VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR})

# For programs that include troupe/caf.hpp.
add_library(troupe_caf INTERFACE)
add_library(troupe::caf ALIAS troupe_caf)
target_include_directories(troupe_caf INTERFACE ${PROJECT_BINARY_DIR}/include)
target_link_libraries(troupe_caf INTERFACE troupe CAF::core)
