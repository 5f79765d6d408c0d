ringfault_layer(link_model
  SOURCES *.cpp
  USES core
  LIBRARIES ZLIB::ZLIB nlohmann_json::nlohmann_json ${FEC_LIBRARY})
