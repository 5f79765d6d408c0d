ringfault_layer(faults_bindings COLD
  SOURCES bindings.cpp model_campaign.cpp model_fault.cpp settings.cpp
  USES borrowed tally)
