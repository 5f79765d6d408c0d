ringfault_layer(doctor
  SOURCES acceptance.cpp advice.cpp association.cpp attribution.cpp baseline.cpp ber_history.cpp
          ber_rules.cpp cable_ends.cpp causes.cpp clock_hint.cpp diagnosis_json.cpp doctor.cpp
          drift_rules.cpp fec_rules.cpp line_rules.cpp measures.cpp optics_rules.cpp path_rules.cpp
          port_test.cpp runs.cpp settings.cpp step_summary.cpp tail_bound.cpp timeline.cpp track.cpp
          trend_rules.cpp
  USES evidence net)
target_link_libraries(ringfault_doctor PUBLIC nlohmann_json::nlohmann_json)
