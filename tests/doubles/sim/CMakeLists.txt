# Shared, so that the stand-ins and the test that steers them see one machine.
add_library(troupe_sim SHARED
  call.cpp
  call_cache.cpp
  call_capture.cpp
  call_events.cpp
  call_libraries.cpp
  call_memory.cpp
  call_streams.cpp
  call_work.cpp
  contents.cpp
  control.cpp
  gemm.cpp
  hazards.cpp
  machine.cpp
  memory.cpp
  range.cpp
  scheduler.cpp)
target_include_directories(troupe_sim PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_sim PRIVATE spdlog::spdlog Threads::Threads)

# The scheduler's thread never ends, so its code must never be unloaded.
target_link_options(troupe_sim PRIVATE LINKER:-z,nodelete)
