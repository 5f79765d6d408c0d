ringfault_layer(analysis WARM
  SOURCES *.cpp report/*.cpp
  USES catalog link_doctor results)
target_link_libraries(ringfault_analysis PUBLIC nlohmann_json::nlohmann_json)
