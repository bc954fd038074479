find_package(Threads REQUIRED)
find_package(spdlog REQUIRED)

# Debian's CAF has no CMake package.
find_path(TROUPE_CAF_INCLUDE_DIR caf/actor_system.hpp REQUIRED)
find_library(TROUPE_CAF_LIBRARY caf_core REQUIRED)
add_library(troupe_caf INTERFACE IMPORTED)
target_include_directories(troupe_caf INTERFACE ${TROUPE_CAF_INCLUDE_DIR})
target_link_libraries(troupe_caf INTERFACE ${TROUPE_CAF_LIBRARY})

# The library needs only the toolkit's headers. 12.5 brought cudaGetDriverEntryPointByVersion.
set(TROUPE_HAS_CUDA OFF)
if(TROUPE_WITH_CUDA)
  find_package(CUDAToolkit 12.5 QUIET)
  set(TROUPE_HAS_CUDA ${CUDAToolkit_FOUND})
endif()

if(TROUPE_HAS_CUDA)
  add_library(troupe_cuda_headers INTERFACE IMPORTED)
  target_include_directories(troupe_cuda_headers INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
  message(STATUS "troupe: building the CUDA back end with toolkit ${CUDAToolkit_VERSION}")
else()
  message(STATUS "troupe: building without CUDA, which needs a toolkit of 12.5 or later")
endif()

# Only the headers again. HIP's own CMake package would need its compiler.
set(TROUPE_HAS_HIP OFF)
if(TROUPE_WITH_HIP)
  find_path(TROUPE_HIP_INCLUDE_DIR hip/hip_version.h
    HINTS ENV ROCM_PATH PATHS /opt/rocm PATH_SUFFIXES include)
endif()
if(TROUPE_WITH_HIP AND TROUPE_HIP_INCLUDE_DIR)
  file(READ ${TROUPE_HIP_INCLUDE_DIR}/hip/hip_version.h troupe_hip_version)
  string(REGEX MATCH "MAJOR +([0-9]+).*MINOR +([0-9]+)" troupe_hip_version "${troupe_hip_version}")
  set(TROUPE_HIP_MAJOR ${CMAKE_MATCH_1})
  set(troupe_hip_version ${CMAKE_MATCH_1}.${CMAKE_MATCH_2})
  if(troupe_hip_version VERSION_GREATER_EQUAL 5.2)
    set(TROUPE_HAS_HIP ON)
  endif()
endif()

if(TROUPE_HAS_HIP)
  add_library(troupe_hip_headers INTERFACE IMPORTED)
  target_include_directories(troupe_hip_headers INTERFACE ${TROUPE_HIP_INCLUDE_DIR})
  target_compile_definitions(troupe_hip_headers INTERFACE __HIP_PLATFORM_AMD__)
  message(STATUS "troupe: building the HIP back end with HIP ${troupe_hip_version}")
else()
  message(STATUS "troupe: building without HIP, which needs the headers of 5.2 or later")
endif()
