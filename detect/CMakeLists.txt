ringfault_layer(detect
  SOURCES audit.cpp check_table.cpp fingerprint.cpp monitor.cpp nonfinite.cpp replay.cpp vote.cpp
  USES train)
