cmake_minimum_required(VERSION 3.25)
project(fetcher LANGUAGES CXX)
enable_testing()
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(FetchContent)
FetchContent_Declare(troupe GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
FetchContent_MakeAvailable(troupe)

add_executable(consumer ${EXAMPLE})
target_link_libraries(consumer PRIVATE troupe::troupe troupe::caf)

foreach(setting BUILD_SHARED_LIBS BUILD_TESTING CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_CXX_STANDARD
                CMAKE_INSTALL_LIBDIR CMAKE_MODULE_PATH CMAKE_RUNTIME_OUTPUT_DIRECTORY)
  if(${setting})
    message(FATAL_ERROR "troupe has set ${setting}")
  endif()
endforeach()

get_cmake_property(options CACHE_VARIABLES)
list(FILTER options INCLUDE REGEX "^TROUPE_(BUILD|SANITIZE|WERROR)")
if(options)
  message(FATAL_ERROR "troupe has added its developers' options: ${options}")
endif()
