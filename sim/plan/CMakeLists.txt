ringfault_layer(plan
  SOURCES campaign_evidence.cpp coverage.cpp forecast.cpp job_run.cpp latency.cpp monte_carlo.cpp
          plan_json.cpp plan_scenario.cpp rollback.cpp search.cpp
  USES analysis risk sim)
