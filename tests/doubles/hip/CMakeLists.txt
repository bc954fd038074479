# It has the real library's soname, so troupe finds it loaded in a test that links it.
add_library(troupe_standin_hip SHARED amdhip.cpp amdhip_streams.cpp)
set_target_properties(troupe_standin_hip PROPERTIES
  OUTPUT_NAME amdhip64
  SOVERSION ${TROUPE_HIP_MAJOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/standins/hip)
target_link_libraries(troupe_standin_hip PUBLIC troupe_sim troupe_hip_headers)
target_link_options(troupe_standin_hip
  PRIVATE LINKER:-z,nodelete
  INTERFACE LINKER:--no-as-needed LINKER:--disable-new-dtags)

# include/ declares the little that troupe needs of each library. A real header comes before it.
add_library(troupe_standin_rocm SHARED libraries.cpp)
target_link_libraries(troupe_standin_rocm PUBLIC troupe_standin_hip)
target_compile_options(troupe_standin_rocm PUBLIC -idirafter${CMAKE_CURRENT_SOURCE_DIR}/include)
