ringfault_layer(cli
  SOURCES arguments.cpp interrupt.cpp progress.cpp run_command.cpp selftest_command.cpp
          timeline.cpp verdict.cpp
  USES campaign
  LIBRARIES nlohmann_json::nlohmann_json)
target_link_libraries(ringfault_cli PUBLIC Boost::program_options)

add_executable(ringfault main.cpp)
target_link_libraries(ringfault PRIVATE ringfault::cli)
add_dependencies(ringfault ringfault_plugins)
set_target_properties(ringfault PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
