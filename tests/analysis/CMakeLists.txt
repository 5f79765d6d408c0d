target_sources(ringfault_tests PRIVATE
  thresholds_test.cpp doctor/rules_test.cpp doctor/steps_test.cpp)

add_subdirectory(evidence)
