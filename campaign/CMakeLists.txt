ringfault_layer(campaign
  SOURCES damage.cpp expect.cpp job.cpp run.cpp run_file.cpp run_json.cpp run_plan.cpp
          run_result.cpp whereabouts.cpp
  USES inject recover store
  LIBRARIES nlohmann_json::nlohmann_json)
target_compile_definitions(ringfault_campaign PUBLIC RINGFAULT_VERSION="${PROJECT_VERSION}")
