ringfault_layer(detect COLD
  SOURCES audit.cpp auditor.cpp check_table.cpp fingerprint.cpp history.cpp matmul.cpp moments.cpp
          monitor.cpp nonfinite.cpp reduce.cpp replay.cpp seal.cpp sketch.cpp spikes.cpp update.cpp
          vote.cpp
  USES train)

add_subdirectory(counters)
