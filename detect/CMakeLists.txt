add_subdirectory(scoring)

ringfault_layer(detect COLD
  SOURCES auditor.cpp check_table.cpp fingerprint.cpp matmul.cpp moments.cpp monitor.cpp
          nonfinite.cpp reduce.cpp replay.cpp seal.cpp sketch.cpp spikes.cpp update.cpp
  USES train scoring)

add_subdirectory(counters)
