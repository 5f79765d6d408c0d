ringfault_layer(link_watch COLD
  SOURCES *.cpp
  USES link_readers
  LIBRARIES Threads::Threads ZLIB::ZLIB ${EVENT_EXTRA_LIBRARY} ${EVENT_CORE_LIBRARY})
