ringfault_layer(store COLD SOURCES campaign_file.cpp hdf5.cpp hdf5_reader.cpp USES core LIBRARIES HDF5::HDF5)
