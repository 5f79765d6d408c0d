ringfault_layer(run COLD
  SOURCES *.cpp operations/*.cpp resume/*.cpp symptoms/*.cpp teardown/*.cpp
  USES cluster damage inject recover results)
target_compile_definitions(ringfault_run PUBLIC RINGFAULT_VERSION="${PROJECT_VERSION}")
