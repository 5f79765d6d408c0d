ringfault_layer(guard_bindings COLD
  SOURCES bindings.cpp guard_settings.cpp judge.cpp responder.cpp risk.cpp survey.cpp teardown.cpp
  USES borrowed nodes risk scoring)
