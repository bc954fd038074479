# A folder for each room of the library.
file(GLOB sources CONFIGURE_DEPENDS */*_test.cpp)
add_executable(troupe_unit_tests ${sources})
target_link_libraries(troupe_unit_tests
  PRIVATE troupe_objects Eigen3::Eigen GTest::gmock GTest::gtest_main)
troupe_add_tests(troupe_unit_tests)

# The suppressions for CAF must not hide a race in a handler, so this one has to be reported.
if(TROUPE_SANITIZE MATCHES thread)
  add_executable(troupe_planted_race host/planted_race.cpp)
  target_link_libraries(troupe_planted_race PRIVATE troupe::troupe)
  add_test(NAME a_planted_race_is_reported COMMAND troupe_planted_race)
  set_tests_properties(a_planted_race_is_reported PROPERTIES
    PASS_REGULAR_EXPRESSION "ThreadSanitizer: data race.*unguarded")
endif()
