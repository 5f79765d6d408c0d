# It knows nothing of training, so that other trainers can use it too.
ringfault_layer(cluster COLD
  SOURCES *.cpp
  USES core)
target_link_libraries(ringfault_cluster PUBLIC nlohmann_json::nlohmann_json)
