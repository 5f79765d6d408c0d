target_sources(ringfault_cli PRIVATE watch_command.cpp)
target_link_libraries(ringfault_cli PRIVATE ringfault::link_watch)
