ringfault_layer(store SOURCES hdf5.cpp USES core LIBRARIES HDF5::HDF5)
