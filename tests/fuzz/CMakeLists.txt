# scripts/fuzz builds and runs these. This target only tells clang-tidy how they are compiled.
if(TARGET troupe-replay)
  add_library(troupe_fuzzers OBJECT EXCLUDE_FROM_ALL plan_fuzzer.cpp replay_fuzzer.cpp)
  target_link_libraries(troupe_fuzzers PRIVATE troupe_example_files)
  set_target_properties(troupe_fuzzers PROPERTIES UNITY_BUILD OFF)
endif()
