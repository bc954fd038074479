find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json REQUIRED)

# The reader of CSV tables, and the writers of files and pictures. fmt comes by way of spdlog.
add_library(troupe_example_files STATIC
  output/output.cpp
  output/svg.cpp
  table/cells.cpp
  table/formulas.cpp
  table/lines.cpp
  table/numbers.cpp
  table/table.cpp
  table/text.cpp)
target_include_directories(troupe_example_files PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_example_files
  PUBLIC troupe::troupe spdlog::spdlog PRIVATE nlohmann_json::nlohmann_json)

# The reader and the player are a library so that tests can call them.
add_library(troupe_replay_core STATIC
  replay/player.cpp
  replay/progress.cpp
  replay/search.cpp
  replay/trace.cpp
  replay/verifier.cpp)
target_link_libraries(troupe_replay_core PUBLIC troupe_example_files)

add_executable(troupe-replay
  replay/main.cpp replay/options.cpp replay/picture.cpp replay/report.cpp replay/session.cpp)
target_link_libraries(troupe-replay
  PRIVATE troupe_replay_core CLI11::CLI11 nlohmann_json::nlohmann_json)

add_library(troupe_plan_core STATIC plan/buffers.cpp plan/picture.cpp)
target_link_libraries(troupe_plan_core PUBLIC troupe_example_files)

add_executable(troupe-plan plan/main.cpp)
target_link_libraries(troupe-plan PRIVATE troupe_plan_core CLI11::CLI11)

add_subdirectory(serve)

if(TROUPE_INSTALL)
  troupe_install_programs(troupe-plan troupe-replay)
  install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/snapshot_to_trace.py TYPE BIN)
  if(TARGET troupe-serve)
    troupe_install_programs(troupe-serve COMPONENT serve)
    if(TROUPE_ONNX_LIBRARY) # CMake leaves out a folder that is inside the project, as build/ is.
      cmake_path(GET TROUPE_ONNX_LIBRARY PARENT_PATH onnx_folder)
      set_property(TARGET troupe-serve APPEND PROPERTY INSTALL_RPATH ${onnx_folder})
    endif()
  endif()
endif()
