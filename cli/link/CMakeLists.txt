target_sources(ringfault_cli PRIVATE
  doctor_command.cpp doctor_input.cpp doctor_text.cpp fec_command.cpp link_case.cpp recorded_run.cpp)

add_subdirectory(watch)
