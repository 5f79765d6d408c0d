target_sources(ringfault_tests PRIVATE thresholds_test.cpp)

add_subdirectory(evidence)
