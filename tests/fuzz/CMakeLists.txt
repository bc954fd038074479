# scripts/fuzz links these with libFuzzer and runs them. Here they are only compiled, and so linted.
if(TARGET troupe-replay)
  add_library(troupe_fuzzers OBJECT plan_fuzzer.cpp replay_fuzzer.cpp)
  target_link_libraries(troupe_fuzzers PRIVATE troupe_example_base)
  set_target_properties(troupe_fuzzers PROPERTIES UNITY_BUILD OFF)
endif()
