# As much of another version of CAF as it takes to be mistaken for one.
add_library(CAF::core INTERFACE IMPORTED)
target_include_directories(CAF::core INTERFACE ${CMAKE_CURRENT_LIST_DIR})
