# Checks on how a step ran, and not on what it computed.
target_sources(ringfault_detect PRIVATE checkpoint.cpp dispatch.cpp rows.cpp skips.cpp transfers.cpp)
