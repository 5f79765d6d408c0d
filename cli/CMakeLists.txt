ringfault_layer(cli
  SOURCES arguments.cpp interrupt.cpp progress.cpp run_command.cpp timeline.cpp verdict.cpp
  USES campaign)
target_link_libraries(ringfault_cli PUBLIC Boost::program_options)

add_executable(ringfault main.cpp)
target_link_libraries(ringfault PRIVATE ringfault::cli)
set_target_properties(ringfault PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
