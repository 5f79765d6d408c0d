ringfault_layer(store COLD
  SOURCES campaign_file.cpp campaign_records.cpp file_checksum.cpp hdf5.cpp hdf5_reader.cpp
          observed_scores.cpp text_heaps.cpp
  USES core
  LIBRARIES HDF5::HDF5 ZLIB::ZLIB)
target_link_libraries(ringfault_store PUBLIC nlohmann_json::nlohmann_json)
