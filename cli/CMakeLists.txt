ringfault_layer(cli COLD
  SOURCES arguments.cpp campaign_command.cpp campaign_report.cpp replay_command.cpp report_command.cpp
          interrupt.cpp lines.cpp progress.cpp run_command.cpp
          selftest_command.cpp selftest_flags.cpp selftest_report.cpp selftest_steps.cpp
          sim_command.cpp sim_report.cpp sweep.cpp thresholds_command.cpp
          timeline.cpp verdict.cpp examples/commands.cpp examples/library.cpp
          false_alarm_report.cpp plan_command.cpp plan_report.cpp
          node_arguments.cpp node_command.cpp node_report.cpp node_status_command.cpp
          fault_words.cpp run_operations.cpp suite/junit.cpp suite/run_case.cpp suite/suite.cpp
  USES campaign plan
  LIBRARIES nlohmann_json::nlohmann_json)
target_link_libraries(ringfault_cli PUBLIC Boost::program_options)

add_subdirectory(link)

add_executable(ringfault main.cpp)
target_link_libraries(ringfault PRIVATE ringfault::cli)
add_dependencies(ringfault ringfault_plugins)
set_target_properties(ringfault PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The program finds its scenarios beside itself.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/scenarios ${PROJECT_BINARY_DIR}/scenarios SYMBOLIC)
