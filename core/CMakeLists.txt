ringfault_layer(core
  SOURCES
    deadline.cpp error.cpp file.cpp host.cpp output_file.cpp plugin.cpp random.cpp
    shared_library.cpp statistics.cpp text.cpp thread_pool.cpp units.cpp words.cpp
    prometheus.cpp subprocess.cpp
    scenario/check_keys.cpp scenario/document.cpp scenario/table.cpp scenario/toml.cpp
  LIBRARIES nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
target_link_libraries(ringfault_core PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(ringfault_core SYSTEM PRIVATE ${RANDOM123_INCLUDE_DIR})

add_subdirectory(store)
