ringfault_layer(results COLD
  SOURCES *.cpp
  USES core
  LIBRARIES HDF5::HDF5 ZLIB::ZLIB)
target_link_libraries(ringfault_results PUBLIC nlohmann_json::nlohmann_json)
