ringfault_layer(link_doctor WARM
  SOURCES *.cpp
  USES link_model link_readers)
target_link_libraries(ringfault_link_doctor PUBLIC nlohmann_json::nlohmann_json)
