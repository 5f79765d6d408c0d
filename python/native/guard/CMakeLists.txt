ringfault_layer(guard_bindings COLD
  SOURCES *.cpp
  USES borrowed catalog cluster net operands recovery_policy)
