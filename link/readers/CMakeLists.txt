ringfault_layer(link_readers WARM
  SOURCES *.cpp input/*.cpp formats/*.cpp formats/table/*.cpp formats/tools/*.cpp
  USES results
  LIBRARIES ZLIB::ZLIB ${CCTZ_LIBRARY})
target_include_directories(ringfault_link_readers SYSTEM PUBLIC $<BUILD_INTERFACE:${CCTZ_INCLUDE_DIR}>)
target_include_directories(ringfault_link_readers SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
