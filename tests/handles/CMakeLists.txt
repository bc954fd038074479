if(NOT TROUPE_HAS_CUDA)
  troupe_add_skip(library_handles "CUDA Toolkit")
  return()
endif()

add_executable(troupe_handle_tests blas_test.cpp eigen_test.cpp libraries_test.cpp)
target_link_libraries(troupe_handle_tests PRIVATE
  troupe_test_support troupe_standin_cudart troupe_standin_cublas troupe_standin_cublasLt
  Eigen3::Eigen GTest::gtest_main)
troupe_add_tests(troupe_handle_tests LABEL reads_environment)

foreach(header dnn solver sparse)
  set(standin troupe_standin_cu${header})
  string(TOUPPER ${header} name)
  if(TARGET ${standin})
    target_link_libraries(troupe_handle_tests PRIVATE ${standin})
    target_compile_definitions(troupe_handle_tests PRIVATE TROUPE_HAS_CU${name})
  else()
    troupe_add_skip(the_${header}_handle cu${name})
  endif()
endforeach()

# What remains depends on the installation, and is the same under a sanitizer.
if(TROUPE_SANITIZE)
  return()
endif()

if(TARGET CUDA::cudart AND TARGET CUDA::cuda_driver)
  add_executable(troupe_real_symbols real_symbols.cpp)
  target_include_directories(troupe_real_symbols
    PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(troupe_real_symbols PRIVATE troupe_cuda_headers ${CMAKE_DL_LIBS})
  add_test(NAME every_symbol_that_troupe_loads_is_in_the_real_libraries
    COMMAND troupe_real_symbols ${CUDA_cudart_LIBRARY} ${CUDA_cuda_driver_LIBRARY})
else()
  troupe_add_skip(every_symbol_that_troupe_loads_is_in_the_real_libraries "libcuda stub")
endif()

# The toolkit's headers, less those of every library but cuBLAS.
set(thinned ${CMAKE_CURRENT_BINARY_DIR}/thinned_toolkit)
file(MAKE_DIRECTORY ${thinned})
list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit)
file(GLOB kept RELATIVE ${toolkit} ${toolkit}/*)
list(FILTER kept EXCLUDE REGEX "^(cublasLt|cudnn|cusolver|cusparse)")
foreach(entry IN LISTS kept)
  file(CREATE_LINK ${toolkit}/${entry} ${thinned}/${entry} SYMBOLIC)
endforeach()

function(troupe_add_blas_only_test missing headers)
  set(program troupe_blas_without_${missing})
  add_executable(${program} blas_only.cpp)
  target_include_directories(${program} SYSTEM PRIVATE ${headers})
  # By file, since the targets would bring the whole toolkit's headers with them.
  target_link_libraries(${program} PRIVATE troupe::troupe
    $<TARGET_FILE:troupe_standin_cudart> $<TARGET_FILE:troupe_standin_cublas>)
  target_link_options(${program} PRIVATE LINKER:--no-as-needed LINKER:--disable-new-dtags)
  add_dependencies(${program} troupe_standin_cudart troupe_standin_cublas)
  add_test(NAME cublas_works_without_the_other_${missing} COMMAND ${program})
endfunction()

troupe_add_blas_only_test(libraries "${CUDAToolkit_INCLUDE_DIRS}")
troupe_add_blas_only_test(headers ${thinned})
