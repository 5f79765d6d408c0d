add_subdirectory(policy)

ringfault_layer(recover COLD
  SOURCES *.cpp
  USES detect recovery_policy)
