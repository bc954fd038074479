find_path(TROUPE_ASIO_INCLUDE_DIR asio.hpp)
if(NOT TROUPE_ASIO_INCLUDE_DIR)
  message(STATUS "troupe: not building troupe-decode, which needs standalone Asio")
  return()
endif()

# Asio and the JSON library take far longer to compile than these files do, so each is compiled once.
set(with_asio engine.cpp forward.cpp generate.cpp report.cpp serve.cpp)
set(with_json main.cpp model.cpp request.cpp safetensors.cpp)
add_executable(troupe-decode ${with_asio} ${with_json} kernels.cpp)
set_source_files_properties(${with_asio} PROPERTIES UNITY_GROUP with_asio)
set_source_files_properties(${with_json} PROPERTIES UNITY_GROUP with_json)
set_target_properties(troupe-decode PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_include_directories(troupe-decode SYSTEM PRIVATE ${TROUPE_ASIO_INCLUDE_DIR})
target_link_libraries(troupe-decode PRIVATE
  troupe_example_base CLI11::CLI11 Eigen3::Eigen nlohmann_json::nlohmann_json)
# Asio 1.22 does not see that Clang, and so clang-tidy, has standard coroutines.
target_compile_definitions(troupe-decode PRIVATE ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # As for troupe-serve.
  target_compile_options(troupe-decode PRIVATE
    -Wno-maybe-uninitialized -Wno-subobject-linkage -Wno-tsan -Wno-unknown-warning-option)
endif()
