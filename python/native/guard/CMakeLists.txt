ringfault_layer(guard_bindings COLD
  SOURCES *.cpp
  USES borrowed cluster net risk scoring)
