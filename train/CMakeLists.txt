ringfault_layer(train
  SOURCES *.cpp data/*.cpp model/*.cpp model/*/*.cpp state/*.cpp
  USES net
  LIBRARIES nlohmann_json::nlohmann_json)
