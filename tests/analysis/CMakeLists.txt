target_sources(ringfault_tests PRIVATE
  advice_test.cpp check_set_test.cpp false_alarms_test.cpp doctor/rules_test.cpp doctor/steps_test.cpp)

add_subdirectory(evidence)
