# Kunlun's runtime over the simulator. A test links XRE 4, and `xpu::install` names the one to open.
set(directory ${PROJECT_BINARY_DIR}/standins/xpu)

add_library(troupe_standin_xre4 SHARED xpu_call.cpp xre4.cpp)
target_include_directories(troupe_standin_xre4 PUBLIC include)
target_compile_definitions(troupe_standin_xre4 PRIVATE TROUPE_XPURT_DIRECTORY="${directory}")
target_link_libraries(troupe_standin_xre4 PUBLIC troupe_sim)

add_library(troupe_standin_xre5 SHARED xre5.cpp)
target_link_libraries(troupe_standin_xre5 PRIVATE troupe_standin_xre4)

set_target_properties(troupe_standin_xre4 troupe_standin_xre5 PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${directory}
  OUTPUT_NAME xpurt)
set_target_properties(troupe_standin_xre4 PROPERTIES SUFFIX .so.1)
set_target_properties(troupe_standin_xre5 PROPERTIES SUFFIX .so.2)

add_library(troupe_standin_xpu INTERFACE)
target_link_libraries(troupe_standin_xpu INTERFACE troupe_standin_xre4)
add_dependencies(troupe_standin_xpu troupe_standin_xre5)
