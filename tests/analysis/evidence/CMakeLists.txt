target_sources(ringfault_tests PRIVATE
  counters_test.cpp misreads_test.cpp ports_test.cpp samples_test.cpp steps_test.cpp
  tables_test.cpp)
target_link_libraries(ringfault_tests PRIVATE ringfault::evidence)
