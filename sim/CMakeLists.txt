ringfault_layer(sim
  SOURCES calibration.cpp check_costs.cpp check_settings.cpp degraded_link.cpp fast_engine.cpp link_stalls.cpp
          mapping.cpp nccl_tests.cpp port_ledger.cpp recording.cpp sim_file.cpp sim_json.cpp
          sim_plan.cpp simgrid_engine.cpp simulation.cpp step_model.cpp topology.cpp workload.cpp
  USES net store
  LIBRARIES Boost::headers)
target_link_libraries(ringfault_sim PUBLIC nlohmann_json::nlohmann_json)
target_compile_definitions(ringfault_sim PRIVATE RINGFAULT_VERSION="${PROJECT_VERSION}")

add_subdirectory(plan)

ringfault_plugin(simgrid simgrid/ring_actors.cpp)
target_link_libraries(ringfault_simgrid PRIVATE ${SIMGRID_LIBRARY})
target_include_directories(ringfault_simgrid PRIVATE $<TARGET_PROPERTY:ringfault_sim,INTERFACE_INCLUDE_DIRECTORIES>)
# SimGrid switches stacks behind a sanitizer's back.
target_compile_options(ringfault_simgrid PRIVATE -fno-sanitize=all)
