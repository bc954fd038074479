# Lua's C++ build raises errors as exceptions. The C build's longjmp would skip destructors.
find_path(TROUPE_LUA_INCLUDE_DIR lua5.4/lua.hpp)
find_library(TROUPE_LUA_LIBRARY lua5.4-c++)
if(NOT TROUPE_LUA_INCLUDE_DIR OR NOT TROUPE_LUA_LIBRARY)
  message(STATUS "troupe: building without troupe-script, which needs Lua 5.4 built as C++")
  return()
endif()

add_executable(troupe-script
  api/access.cpp
  api/budget.cpp
  api/buffer.cpp
  api/commands.cpp
  api/device.cpp
  api/future.cpp
  api/kernels.cpp
  api/module.cpp
  api/region.cpp
  api/sparse_buffer.cpp
  api/stream.cpp
  binding/argument.cpp
  binding/function.cpp
  binding/handle.cpp
  backlog.cpp
  host.cpp
  main.cpp
  scheduler.cpp
  session.cpp
  source.cpp
  standard_library.cpp)
target_include_directories(troupe-script SYSTEM PRIVATE ${TROUPE_LUA_INCLUDE_DIR}/lua5.4)
target_link_libraries(troupe-script PRIVATE troupe_example_base ${TROUPE_LUA_LIBRARY})

# The headers take far longer to compile and to lint than these files do.
set_target_properties(troupe-script PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
