ringfault_layer(recover SOURCES recovery.cpp suspect_window.cpp USES detect)
