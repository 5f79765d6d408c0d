ringfault_layer(evidence
  SOURCES count.cpp port.cpp read.cpp series.cpp
  USES core store)
