ringfault_layer(guard_bindings COLD
  SOURCES *.cpp
  USES borrowed catalog cluster net recovery_policy)
