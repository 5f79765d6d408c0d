ringfault_layer(faults_bindings COLD
  SOURCES *.cpp
  USES borrowed catalog trial_scoring)
