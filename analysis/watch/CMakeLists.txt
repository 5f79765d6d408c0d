ringfault_layer(link_watch COLD
  SOURCES history.cpp local_ports.cpp metrics.cpp metrics_server.cpp rows.cpp sampler.cpp
  USES evidence
  LIBRARIES Threads::Threads ZLIB::ZLIB ${EVENT_EXTRA_LIBRARY} ${EVENT_CORE_LIBRARY})
