find_package(OpenSSL QUIET)
if(NOT TARGET CAF::io OR NOT OpenSSL_FOUND)
  message(STATUS "troupe: not building troupe-node, which needs CAF's I/O module and OpenSSL")
  return()
elseif(TROUPE_SANITIZE MATCHES thread)
  return() # ThreadSanitizer cannot see what a packaged CAF orders.
endif()

# CAF's headers take far longer to compile than these files do, so they share them.
add_library(troupe_cluster STATIC
  attempt.cpp connection_guard.cpp network.cpp node_link.cpp outgoing_socket.cpp rotate.cpp
  scheduler.cpp tls_context.cpp tls_transport.cpp)
set_target_properties(troupe_cluster PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(troupe_cluster PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(troupe_cluster PUBLIC troupe::caf CAF::io OpenSSL::SSL)

add_library(troupe_cluster_options STATIC options.cpp)
target_link_libraries(troupe_cluster_options PRIVATE troupe_example_base CLI11::CLI11)

foreach(program node schedule)
  add_executable(troupe-${program} ${program}.cpp)
  target_link_libraries(troupe-${program} PRIVATE troupe_cluster troupe_cluster_options)
endforeach()
