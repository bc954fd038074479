# Sanitizers make each case several times slower. Three sweeps in a row still cover each kind of
# failure, and both pages and segments.
if(TROUPE_SANITIZE)
  set(fewer_programs --count 150)
  set(fewer_sweeps --count 3)
endif()

add_library(troupe_model_harness STATIC backend.cpp campaign.cpp supervisor.cpp xpu_backend.cpp)
target_link_libraries(troupe_model_harness PUBLIC troupe::troupe troupe_standin_xpu Threads::Threads)

add_executable(troupe_model_test
  contest.cpp
  generator.cpp
  ledger.cpp
  ledger_checks.cpp
  ledger_progress.cpp
  model_test.cpp
  player.cpp
  player_commands.cpp
  player_isolation.cpp
  player_memory.cpp
  program.cpp
  referee.cpp
  referee_moves.cpp
  scene.cpp)
target_link_libraries(troupe_model_test PRIVATE troupe_model_harness)
add_test(NAME model COMMAND troupe_model_test ${fewer_programs})

# A program's seed picks the generation of card, and so does each third sweep.
set(xpus --devices cpu,xpu:0,xpu:1)
add_test(NAME model_on_xpus COMMAND troupe_model_test ${xpus} ${fewer_programs})

add_executable(troupe_paging_model_test
  paging/client.cpp
  paging/client_memory.cpp
  paging/client_regions.cpp
  paging/client_tasks.cpp
  paging/client_transfers.cpp
  paging/generator.cpp
  paging/history.cpp
  paging/paging_test.cpp
  paging/script.cpp
  paging/source_file.cpp
  paging/stage.cpp)
target_link_libraries(troupe_paging_model_test PRIVATE troupe_model_harness)
add_test(NAME paging_model COMMAND troupe_paging_model_test ${fewer_programs})

add_executable(troupe_fault_sweep fault_sweep.cpp workload.cpp workload_paging.cpp)
target_link_libraries(troupe_fault_sweep PRIVATE troupe_model_harness)
add_test(NAME fault_sweep_on_xpus COMMAND troupe_fault_sweep ${xpus} --count 9 ${fewer_sweeps})

if(TROUPE_HAS_HIP)
  target_sources(troupe_model_harness PRIVATE hip_backend.cpp)
  set_source_files_properties(hip_backend.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_compile_definitions(troupe_model_harness PRIVATE TROUPE_WITH_HIP)
  target_link_libraries(troupe_model_harness PUBLIC troupe_standin_hip)

  # HIP has only segments, and shares most of its driver with CUDA.
  set(hips --devices cpu,hip:0,hip:1)
  add_test(NAME model_on_hip COMMAND troupe_model_test ${hips} --count 150)
  add_test(NAME fault_sweep_on_hip COMMAND troupe_fault_sweep ${hips} --count 3)
else()
  troupe_add_skip(model_on_hip "HIP headers")
endif()

if(NOT TROUPE_HAS_CUDA)
  troupe_add_skip(model_on_gpus "CUDA Toolkit")
  troupe_add_skip(fault_sweep "CUDA Toolkit")
  return()
endif()

target_compile_definitions(troupe_model_harness PRIVATE TROUPE_WITH_CUDA)
target_link_libraries(troupe_model_harness PUBLIC troupe_standin_cudart)

add_test(NAME fault_sweep COMMAND troupe_fault_sweep ${fewer_sweeps})
