# scripts/test pytorch runs the cases here. This target is for the warnings and for clang-tidy,
# since users compile PyTorch's allocator with neither.

if(TROUPE_SANITIZE)
  return()
elseif(NOT TROUPE_TORCH_FOLDER OR NOT TROUPE_HAS_CUDA)
  troupe_add_skip(pytorchs_allocator_compiles "CUDA Toolkit, or no PyTorch, which scripts/test installs")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/torch/*.cpp)
add_library(troupe_torch_allocator OBJECT ${sources})
set_target_properties(troupe_torch_allocator PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(troupe_torch_allocator PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_include_directories(troupe_torch_allocator SYSTEM PRIVATE ${TROUPE_TORCH_FOLDER}/include)
target_link_libraries(troupe_torch_allocator PRIVATE troupe_cuda_headers)
