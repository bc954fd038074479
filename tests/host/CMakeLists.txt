# scripts/test pytorch builds the module into the wheel, and runs the tests here on that. This target
# is never built: it gives clang-tidy one unit with all of the module in it.

if(TROUPE_SANITIZE)
  return()
elseif(TROUPE_TORCH_PYTHON)
  execute_process(COMMAND ${TROUPE_TORCH_PYTHON} -c
      "import nanobind, sysconfig; print(nanobind.include_dir(), sysconfig.get_path('include'), sep=';')"
    OUTPUT_VARIABLE folders OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endif()
if(NOT folders)
  troupe_add_skip(the_python_host_is_linted "nanobind, which scripts/test installs")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/python/host/*.cpp)
add_library(troupe_host_for_lint OBJECT EXCLUDE_FROM_ALL ${sources})
set_target_properties(troupe_host_for_lint PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(troupe_host_for_lint PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
target_include_directories(troupe_host_for_lint SYSTEM PRIVATE ${folders})
