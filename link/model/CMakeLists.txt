ringfault_layer(link_model
  SOURCES *.cpp
  USES core
  LIBRARIES ZLIB::ZLIB nlohmann_json::nlohmann_json)

ringfault_not_in_wheel(reed_solomon.cpp)
if(NOT RINGFAULT_WHEEL)
  target_link_libraries(ringfault_link_model PRIVATE ${FEC_LIBRARY})
endif()
