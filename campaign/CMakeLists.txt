# What a campaign on a PyTorch model shares.
ringfault_layer(tally COLD
  SOURCES damage.cpp rounding.cpp
          trials/journal.cpp trials/judging.cpp trials/tally.cpp trials/trial_design.cpp
  USES inject store)
target_compile_definitions(ringfault_tally PUBLIC RINGFAULT_VERSION="${PROJECT_VERSION}")

ringfault_layer(campaign COLD
  SOURCES expect.cpp guarded_run.cpp job.cpp run.cpp run_file.cpp run_json.cpp run_plan.cpp
          run_result.cpp whereabouts.cpp
          resume/guarded_run_state.cpp resume/resume_point.cpp resume/run_identity.cpp
          resume/run_state.cpp resume/step_journal.cpp resume/suspects.cpp
          symptoms/measures.cpp symptoms/watcher.cpp
          teardown/lone_communicator.cpp teardown/teardown.cpp
          operations/operations.cpp
          trials/baseline.cpp trials/campaign.cpp trials/campaign_plan.cpp trials/check_cost.cpp
          trials/crew.cpp trials/results.cpp trials/trial_runner.cpp
  USES nodes recover tally)
target_link_libraries(ringfault_campaign PUBLIC nlohmann_json::nlohmann_json)
