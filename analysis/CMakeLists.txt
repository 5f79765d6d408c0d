ringfault_layer(analysis WARM
  SOURCES check_set.cpp chosen_thresholds.cpp false_alarms.cpp observed_thresholds.cpp
          scored_campaign.cpp set_coverage.cpp threshold_curve.cpp thresholds.cpp
          report/campaign_section.cpp report/chart.cpp report/html.cpp report/report.cpp
          report/link_section.cpp report/run_section.cpp report/sim_section.cpp
  USES doctor net store)
target_link_libraries(ringfault_analysis PUBLIC nlohmann_json::nlohmann_json)

add_subdirectory(doctor)
add_subdirectory(evidence)
add_subdirectory(watch)
