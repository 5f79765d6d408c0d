# What users' own tests link. The matchers are a header, so it does not need GoogleTest itself.
ringfault_layer(testing COLD SOURCES scenario.cpp USES campaign)
target_compile_definitions(ringfault_testing PUBLIC
  $<BUILD_INTERFACE:RINGFAULT_PLUGIN_FOLDER="${PROJECT_BINARY_DIR}/plugins">)

add_subdirectory(suite)
