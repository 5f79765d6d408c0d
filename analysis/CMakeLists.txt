ringfault_layer(analysis
  SOURCES check_set.cpp scored_campaign.cpp threshold_curve.cpp thresholds.cpp
  USES net store)
target_link_libraries(ringfault_analysis PUBLIC nlohmann_json::nlohmann_json)
