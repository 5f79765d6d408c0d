add_subdirectory(risk)

ringfault_layer(recover COLD
  SOURCES *.cpp
  USES detect risk)
