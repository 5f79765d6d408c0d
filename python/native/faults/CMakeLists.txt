ringfault_layer(faults_bindings COLD
  SOURCES *.cpp
  USES borrowed trial_scoring)
