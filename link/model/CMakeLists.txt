ringfault_layer(link_model
  SOURCES *.cpp
  USES core
  LIBRARIES ZLIB::ZLIB nlohmann_json::nlohmann_json)

# The Python module has no wire of its own, and so needs no Reed-Solomon codec.
if(RINGFAULT_WHEEL)
  set_source_files_properties(reed_solomon.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  target_link_libraries(ringfault_link_model PRIVATE ${FEC_LIBRARY})
endif()
