ringfault_layer(plan
  SOURCES *.cpp
  USES analysis recovery_policy sim)
