ringfault_layer(cli COLD
  SOURCES *.cpp commands/*.cpp print/*.cpp
  USES campaign link_watch plan suite)
target_link_libraries(ringfault_cli PUBLIC Boost::program_options)

add_executable(ringfault main/main.cpp)
target_link_libraries(ringfault PRIVATE ringfault::cli)
if(RINGFAULT_SANITIZE)
  ringfault_link_first(ringfault core train sim)
endif()
add_dependencies(ringfault ringfault_plugins)
set_target_properties(ringfault PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The program finds its scenarios beside itself.
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/scenarios ${PROJECT_BINARY_DIR}/scenarios SYMBOLIC)
