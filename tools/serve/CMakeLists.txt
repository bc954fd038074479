find_package(fmt QUIET)
find_package(restinio QUIET)
# Only its core is used, and its own package file would ask for a web server and curl.
find_library(TROUPE_PROMETHEUS_LIBRARY prometheus-cpp-core)
find_path(TROUPE_PROMETHEUS_INCLUDE_DIR prometheus/registry.h)
if(NOT restinio_FOUND OR NOT TROUPE_PROMETHEUS_LIBRARY OR NOT TROUPE_PROMETHEUS_INCLUDE_DIR)
  message(STATUS
    "troupe: not building troupe-serve, which needs RESTinio 0.6, Asio and prometheus-cpp 1.0")
  return()
endif()

# Asio and RESTinio take far longer to compile than these files do, so they are compiled once.
set(with_asio http.cpp listener.cpp loader.cpp main.cpp model_queue.cpp repository.cpp runner.cpp
  scheduler.cpp service.cpp service_inference.cpp working_set.cpp)
set(plain batch.cpp http_validator.cpp json.cpp json_array.cpp metrics.cpp model_folder.cpp
  nearest.cpp options.cpp refusal.cpp repository_formats.cpp request.cpp response.cpp tenants.cpp)
add_executable(troupe-serve ${with_asio} ${plain})
set_source_files_properties(${with_asio} PROPERTIES UNITY_GROUP with_asio)
set_source_files_properties(${plain} PROPERTIES UNITY_GROUP plain)
set_target_properties(troupe-serve PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_compile_definitions(troupe-serve PRIVATE SERVE_VERSION="${PROJECT_VERSION}")
# Asio 1.22 does not see that Clang, and so clang-tidy, has standard coroutines.
target_compile_definitions(troupe-serve PRIVATE ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)
target_link_libraries(troupe-serve PRIVATE
  troupe::troupe spdlog::spdlog restinio::restinio CLI11::CLI11 Eigen3::Eigen
  nlohmann_json::nlohmann_json ${TROUPE_PROMETHEUS_LIBRARY})
target_include_directories(troupe-serve PRIVATE ${PROJECT_SOURCE_DIR})
target_include_directories(troupe-serve SYSTEM PRIVATE ${TROUPE_PROMETHEUS_INCLUDE_DIR})

if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  # GCC 12 warns of its own std::stop_source, and takes grouped files for headers. Asio's fences
  # only repeat what its locks order. The last option is for clang-tidy, which reads these too.
  target_compile_options(troupe-serve PRIVATE
    -Wno-maybe-uninitialized -Wno-subobject-linkage -Wno-tsan -Wno-unknown-warning-option)
endif()

if(TROUPE_HAS_CUDA AND TARGET CUDA::cublas)
  target_compile_definitions(troupe-serve PRIVATE SERVE_HAS_CUBLAS=1)
  target_link_libraries(troupe-serve PRIVATE CUDA::cublas CUDA::cudart)
  # As for troupe-pipeline, LD_LIBRARY_PATH may choose another cuBLAS.
  target_link_options(troupe-serve PRIVATE LINKER:--enable-new-dtags LINKER:--as-needed)
endif()

# scripts/install-onnxruntime puts it in build/.
set(prefix ${PROJECT_SOURCE_DIR}/build/onnxruntime)
find_library(TROUPE_ONNX_LIBRARY onnxruntime HINTS ${prefix}/lib)
find_path(TROUPE_ONNX_INCLUDE_DIR onnxruntime_cxx_api.h HINTS ${prefix}/include
  PATH_SUFFIXES onnxruntime onnxruntime/core/session)
set(onnx_version 0)
if(TROUPE_ONNX_LIBRARY AND EXISTS ${TROUPE_ONNX_INCLUDE_DIR}/onnxruntime_c_api.h)
  file(STRINGS ${TROUPE_ONNX_INCLUDE_DIR}/onnxruntime_c_api.h line REGEX "^#define ORT_API_VERSION ")
  string(REGEX MATCH "[0-9]+" onnx_version "${line}")
endif()
# Only ONNX's file format is used here, to rewrite graphs.
find_library(TROUPE_ONNX_PROTO_LIBRARY onnx_proto)
find_package(Protobuf QUIET)
if(onnx_version GREATER_EQUAL 24 AND TROUPE_ONNX_PROTO_LIBRARY AND Protobuf_FOUND)
  set(with_onnx onnx.cpp onnx_checks.cpp onnx_cuda.cpp onnx_guards.cpp onnx_optimiser.cpp
    onnx_preconditions.cpp onnx_weights.cpp)
  target_sources(troupe-serve PRIVATE ${with_onnx})
  set_source_files_properties(${with_onnx} PROPERTIES UNITY_GROUP with_onnx)
  target_compile_definitions(troupe-serve PRIVATE SERVE_HAS_ONNX=1 ONNX_ML=1 ONNX_NAMESPACE=onnx)
  target_include_directories(troupe-serve SYSTEM PRIVATE ${TROUPE_ONNX_INCLUDE_DIR})
  target_link_libraries(troupe-serve PRIVATE
    ${TROUPE_ONNX_LIBRARY} ${TROUPE_ONNX_PROTO_LIBRARY} protobuf::libprotobuf)
  # conda-forge's build needs the newer libstdc++ that lies beside it, which the loader finds.
  target_link_options(troupe-serve PRIVATE LINKER:--allow-shlib-undefined)

  # From scripts/install-onnxruntime --cuda. Its symbols have another version, so the same objects
  # are linked again.
  set(with_provider ${prefix}-cuda/lib/libonnxruntime.so)
  if(TROUPE_HAS_CUDA AND EXISTS ${with_provider})
    get_target_property(libraries troupe-serve LINK_LIBRARIES)
    list(REMOVE_ITEM libraries ${TROUPE_ONNX_LIBRARY})
    add_executable(troupe-serve-cuda $<TARGET_OBJECTS:troupe-serve>)
    add_dependencies(troupe-serve-cuda troupe-serve)
    set_target_properties(troupe-serve-cuda PROPERTIES LINKER_LANGUAGE CXX)
    target_link_libraries(troupe-serve-cuda PRIVATE ${libraries} ${with_provider})
    target_link_options(troupe-serve-cuda PRIVATE $<TARGET_PROPERTY:troupe-serve,LINK_OPTIONS>)
  endif()
else()
  target_sources(troupe-serve PRIVATE onnx_absent.cpp)
endif()
