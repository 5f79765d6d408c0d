target_sources(ringfault_cli PRIVATE fec_command.cpp)

add_subdirectory(watch)
