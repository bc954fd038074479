# The objects are a target of their own, so that unit tests can reach what libtroupe.so hides.
add_library(troupe_objects OBJECT
  devices/backends.cpp
  devices/cpu/cpu.cpp
  devices/driver.cpp
  devices/shared_library.cpp
  devices/xpu/api.cpp
  devices/xpu/card.cpp
  devices/xpu/xpu.cpp

  actors/protocol/budget_state.cpp
  actors/protocol/direct_uses.cpp
  actors/protocol/event_ring.cpp
  actors/protocol/home.cpp
  actors/protocol/log.cpp
  actors/protocol/progress.cpp
  actors/protocol/recorder.cpp
  actors/protocol/stage.cpp
  actors/protocol/state.cpp
  actors/protocol/timeline.cpp

  actors/device/admission.cpp
  actors/device/admission_waiters.cpp
  actors/device/device_actor.cpp
  actors/device/drop.cpp
  actors/device/heap.cpp
  actors/device/heap_slot.cpp
  actors/device/memory_source.cpp
  actors/device/pool.cpp
  actors/device/reaper.cpp
  actors/device/shortage.cpp
  actors/device/stream_table.cpp
  actors/device/waiting_line.cpp
  actors/release/pending_blocks.cpp
  actors/release/release_actor.cpp
  actors/stream/stream_actor.cpp
  actors/stream/watcher.cpp

  runtime/access.cpp
  runtime/allocation.cpp
  runtime/allocator.cpp
  runtime/budget.cpp
  runtime/buffer.cpp
  runtime/c_api/c_api.cpp
  runtime/c_api/pointer_device.cpp
  runtime/c_api/process_runtime.cpp
  runtime/c_api/status.cpp
  runtime/c_api/torch_hooks.cpp
  runtime/caf/caf.cpp
  runtime/caf/client.cpp
  runtime/completion.cpp
  runtime/dependencies.cpp
  runtime/device.cpp
  runtime/direct.cpp
  runtime/directory.cpp
  runtime/error.cpp
  runtime/future.cpp
  runtime/graph.cpp
  runtime/interop/resources.cpp
  runtime/lifecycle.cpp
  runtime/mark.cpp
  runtime/memory_size.cpp
  runtime/open_capture.cpp
  runtime/packing/anneal.cpp
  runtime/packing/exact.cpp
  runtime/packing/first_fit.cpp
  runtime/packing/pack.cpp
  runtime/packing/problem.cpp
  runtime/packing/solver.cpp
  runtime/packing/sweep.cpp
  runtime/place.cpp
  runtime/planning/fast_memory.cpp
  runtime/planning/fast_tier.cpp
  runtime/planning/layout.cpp
  runtime/planning/memory_plan.cpp
  runtime/planning/plan_state.cpp
  runtime/planning/set_fast_memory.cpp
  runtime/planning/trail.cpp
  runtime/rebinding.cpp
  runtime/reports/chrome_trace.cpp
  runtime/reports/output_file.cpp
  runtime/reports/reports.cpp
  runtime/reports/rmm_log.cpp
  runtime/reports/torch_snapshot.cpp
  runtime/runtime.cpp
  runtime/settings.cpp
  runtime/stream.cpp
  runtime/submission.cpp
  runtime/task.cpp
  runtime/transfers.cpp
  runtime/turn.cpp
  runtime/waiting.cpp
  runtime/wrapping.cpp)
target_include_directories(troupe_objects PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(troupe_objects
  PUBLIC spdlog::spdlog Threads::Threads ${CMAKE_DL_LIBS}
  PRIVATE CAF::core)
set_property(SOURCE actors/protocol/stage.cpp runtime/caf/caf.cpp
  PROPERTY INCLUDE_DIRECTORIES ${PROJECT_BINARY_DIR}/include)
# Nobody replaces a function of troupe's, so its own calls need not go through the loader.
target_compile_options(troupe_objects PRIVATE -fno-semantic-interposition)
set_target_properties(troupe_objects PROPERTIES
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)

if(TROUPE_HAS_CUDA)
  target_sources(troupe_objects PRIVATE
    devices/cuda/api.cpp
    devices/cuda/cuda.cpp
    devices/cuda/device_facts.cpp
    devices/cuda/persisting_cache.cpp)
  target_compile_definitions(troupe_objects PRIVATE TROUPE_WITH_CUDA)
  target_link_libraries(troupe_objects PRIVATE troupe_cuda_headers)
endif()

if(TROUPE_HAS_HIP)
  target_sources(troupe_objects PRIVATE devices/hip/api.cpp devices/hip/hip.cpp)
  target_compile_definitions(troupe_objects PRIVATE TROUPE_WITH_HIP)
  target_link_libraries(troupe_objects PRIVATE troupe_hip_headers)
endif()

# The files of a folder share their headers, which take far longer to compile than they do.
set_target_properties(troupe_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
get_target_property(troupe_sources troupe_objects SOURCES)
foreach(source IN LISTS troupe_sources)
  cmake_path(GET source PARENT_PATH folder)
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
