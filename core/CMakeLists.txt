ringfault_layer(core
  SOURCES *.cpp scenario/*.cpp
  LIBRARIES nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
target_link_libraries(ringfault_core PUBLIC fmt::fmt Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(ringfault_core SYSTEM PRIVATE
  ${RANDOM123_INCLUDE_DIR} ${RAPIDJSON_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
