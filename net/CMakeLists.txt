ringfault_layer(net SOURCES placement.cpp ring.cpp thread_transport.cpp USES kernels)
