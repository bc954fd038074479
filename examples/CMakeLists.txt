find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json REQUIRED)

# What the programs share: troupe, fmt by way of spdlog, and includes rooted at the repository.
add_library(troupe_example_base INTERFACE)
target_include_directories(troupe_example_base INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_example_base INTERFACE troupe::troupe spdlog::spdlog)

# The reader of CSV tables, and the writers of files and pictures.
add_library(troupe_example_files STATIC
  common/cells.cpp
  common/lines.cpp
  common/numbers.cpp
  common/output.cpp
  common/svg.cpp
  common/table.cpp
  common/text.cpp)
target_link_libraries(troupe_example_files PUBLIC troupe_example_base)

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

if(TROUPE_INSTALL)
  troupe_install_programs(troupe-plan troupe-replay)
  install(PROGRAMS ${PROJECT_SOURCE_DIR}/scripts/snapshot_to_trace.py TYPE BIN)
endif()

add_executable(troupe-pipeline pipeline/main.cpp pipeline/product.cpp)
target_link_libraries(troupe-pipeline PRIVATE troupe_example_base Eigen3::Eigen)
if(TROUPE_HAS_CUDA AND TARGET CUDA::cublas)
  target_compile_definitions(troupe-pipeline PRIVATE PIPELINE_HAS_CUBLAS=1)
  target_link_libraries(troupe-pipeline PRIVATE CUDA::cublas CUDA::cudart)
  # A RUNPATH, unlike an RPATH, lets LD_LIBRARY_PATH choose another cuBLAS. That one then brings
  # its own dependencies, rather than this one's.
  target_link_options(troupe-pipeline PRIVATE LINKER:--enable-new-dtags LINKER:--as-needed)
endif()

add_subdirectory(cluster)

add_executable(troupe-readme readme.cpp)
target_link_libraries(troupe-readme PRIVATE troupe::troupe)

add_subdirectory(script)
add_subdirectory(serve)
