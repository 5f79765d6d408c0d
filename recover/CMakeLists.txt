ringfault_layer(recover COLD SOURCES recovery.cpp suspect_window.cpp USES detect)
