if(NOT TARGET troupe-decode)
  troupe_add_skip(decode "examples or Asio")
  return()
endif()

function(troupe_add_decode_test name python)
  add_test(NAME decode_${name} COMMAND ${python} -m pytest ${name}_test.py
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set(environment DECODE_PROGRAM=$<TARGET_FILE:troupe-decode> OMP_NUM_THREADS=1
    PYTHONPYCACHEPREFIX=${PROJECT_SOURCE_DIR}/build/pycache PYTHONDONTWRITEBYTECODE=)
  set_tests_properties(decode_${name} PROPERTIES ENVIRONMENT "${environment}" SKIP_RETURN_CODE 77)
endfunction()

if(EXISTS ${PROJECT_SOURCE_DIR}/build/venv/installed)
  troupe_add_decode_test(generation ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
  troupe_add_decode_test(input ${PROJECT_SOURCE_DIR}/build/venv/bin/python)
else()
  troupe_add_skip(decode "pytest and NumPy, which scripts/test installs")
endif()

if(TROUPE_SANITIZE) # The real models would take many minutes.
  return()
elseif(TROUPE_TORCH_PYTHON)
  troupe_add_decode_test(real_models ${TROUPE_TORCH_PYTHON})
else()
  troupe_add_skip(decode_real_models "transformers, which scripts/test installs")
endif()
