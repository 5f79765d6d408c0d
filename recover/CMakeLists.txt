ringfault_layer(recover COLD SOURCES inquest.cpp ledger.cpp recovery.cpp suspect_window.cpp USES detect)

add_subdirectory(nodes)
