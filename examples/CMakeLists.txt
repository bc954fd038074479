find_package(CLI11 REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(nlohmann_json REQUIRED)

# What the programs share: troupe, fmt by way of spdlog, and includes rooted at the repository.
add_library(troupe_example_base INTERFACE)
target_include_directories(troupe_example_base INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_example_base INTERFACE troupe::troupe spdlog::spdlog)

add_executable(troupe-pipeline pipeline/main.cpp pipeline/product.cpp)
target_link_libraries(troupe-pipeline PRIVATE troupe_example_base Eigen3::Eigen)
if(TROUPE_HAS_CUDA AND TARGET CUDA::cublas)
  target_compile_definitions(troupe-pipeline PRIVATE PIPELINE_HAS_CUBLAS=1)
  target_link_libraries(troupe-pipeline PRIVATE CUDA::cublas CUDA::cudart)
  # A RUNPATH, unlike an RPATH, lets LD_LIBRARY_PATH choose another cuBLAS. That one then brings
  # its own dependencies, rather than this one's.
  target_link_options(troupe-pipeline PRIVATE LINKER:--enable-new-dtags LINKER:--as-needed)
endif()

add_subdirectory(batching)
add_subdirectory(cluster)
add_subdirectory(decode)
add_subdirectory(serve)

add_executable(troupe-readme readme.cpp)
target_link_libraries(troupe-readme PRIVATE troupe::troupe)

add_subdirectory(tutorial)
add_subdirectory(script)
