add_subdirectory(nodes)
add_subdirectory(risk)

ringfault_layer(recover COLD
  SOURCES diagnosis.cpp fault_history.cpp inquest.cpp ledger.cpp node_tests.cpp recovery.cpp
          retest.cpp suspect_window.cpp
  USES detect risk)
