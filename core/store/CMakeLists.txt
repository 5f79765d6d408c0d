ringfault_layer(store COLD
  SOURCES campaign_file.cpp campaign_records.cpp hdf5.cpp hdf5_reader.cpp text_heaps.cpp
  USES core
  LIBRARIES HDF5::HDF5 nlohmann_json::nlohmann_json)
