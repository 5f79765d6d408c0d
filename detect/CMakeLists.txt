add_subdirectory(vote)
add_subdirectory(catalog)

ringfault_layer(detect COLD SOURCES *.cpp counters/*.cpp measure/*.cpp USES catalog train)
