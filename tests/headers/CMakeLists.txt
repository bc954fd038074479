# troupe_headers_alone, which scripts/lint builds, compiles each public header by itself: with this
# build's compiler and with clang. nvcc compiles CUDA's headers so, and the rest together.

set(public ${PROJECT_SOURCE_DIR}/include/troupe)
file(GLOB_RECURSE every_header CONFIGURE_DEPENDS ${public}/*)
set(headers ${every_header})
list(FILTER headers EXCLUDE REGEX "/detail/[^/]*$")

set(flags -std=c++20 -I${PROJECT_SOURCE_DIR}/include -I${PROJECT_BINARY_DIR}/include
  -D__HIP_PLATFORM_AMD__)
set(folders ${EIGEN3_INCLUDE_DIR} ${PROJECT_SOURCE_DIR}/tests/doubles/xpu/include
  ${PROJECT_SOURCE_DIR}/tests/doubles/hip/include)

# Adds the folders that the headers matching `pattern` need, or leaves those headers out.
macro(troupe_headers_need pattern what)
  set(needed ${ARGN})
  if(needed)
    list(APPEND folders ${needed})
  else()
    list(FILTER headers EXCLUDE REGEX "/troupe/${pattern}")
    troupe_add_skip(the_headers_for_${what}_alone ${what})
  endif()
endmacro()

get_target_property(caf_folders CAF::core INTERFACE_INCLUDE_DIRECTORIES)
troupe_headers_need(caf CAF ${caf_folders})
troupe_headers_need(cuda CUDA ${CUDAToolkit_INCLUDE_DIRS})
troupe_headers_need("cuda/(memory_resource|thrust)" CCCL ${TROUPE_CCCL_INCLUDE_DIR})
troupe_headers_need(hip HIP ${TROUPE_HIP_INCLUDE_DIR})
troupe_headers_need(dlpack DLPack ${TROUPE_DLPACK_INCLUDE_DIR})
foreach(library dnn solver sparse)
  cmake_path(GET TROUPE_cu${library}_HEADER PARENT_PATH folder)
  troupe_headers_need(cuda/${library} cu${library} ${folder})
endforeach()
list(REMOVE_DUPLICATES folders)
list(REMOVE_ITEM folders ${CMAKE_CXX_IMPLICIT_INCLUDE_DIRECTORIES})
foreach(folder IN LISTS folders)
  list(APPEND flags -isystem ${folder})
endforeach()

# The command is followed by the header's name.
set(stamps "")
macro(troupe_compile_headers_with name)
  foreach(header IN LISTS headers)
    string(REGEX REPLACE "^.*/(include/troupe|headers)/" "" short ${header})
    string(MAKE_C_IDENTIFIER ${name}_${short} stamp)
    add_custom_command(OUTPUT ${stamp}
      COMMAND ${ARGN} ${header} ${flags} -o ${stamp}
      COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
      DEPENDS ${every_header}
      COMMENT "Compiling ${short} alone with ${name}"
      VERBATIM)
    list(APPEND stamps ${stamp})
  endforeach()
endmacro()

set(syntax_only -fsyntax-only -Wall -Wextra -Wpedantic -Werror -x c++ /dev/null -include)
troupe_compile_headers_with(cxx ${CMAKE_CXX_COMPILER} ${syntax_only})

find_program(TROUPE_CLANG NAMES clang++-14 clang++)
if(TROUPE_CLANG)
  troupe_compile_headers_with(clang ${TROUPE_CLANG} ${syntax_only})
else()
  troupe_add_skip(the_headers_alone_with_clang clang)
endif()

if(EXISTS "${CUDAToolkit_NVCC_EXECUTABLE}")
  list(FILTER headers EXCLUDE REGEX "/troupe/hip") # AMD's headers and NVIDIA's define the same types.
  set(portable ${headers})
  list(FILTER portable EXCLUDE REGEX "/troupe/cuda")
  list(TRANSFORM portable REPLACE ".+" "#include \"\\0\"\n")
  string(JOIN "" includes ${portable})
  file(CONFIGURE OUTPUT portable.hpp CONTENT "${includes}" @ONLY)
  list(FILTER headers INCLUDE REGEX "/troupe/cuda")
  list(APPEND headers ${CMAKE_CURRENT_BINARY_DIR}/portable.hpp)
  file(CONFIGURE OUTPUT empty.cu CONTENT "")
  troupe_compile_headers_with(nvcc ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CXX_COMPILER}
    --expt-relaxed-constexpr -diag-suppress=20012 -c empty.cu -include)
else()
  troupe_add_skip(the_headers_alone_with_nvcc nvcc)
endif()

add_custom_target(troupe_headers_alone DEPENDS ${stamps})
