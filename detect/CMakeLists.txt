add_subdirectory(vote)
add_subdirectory(catalog)
add_subdirectory(operands)

ringfault_layer(detect COLD SOURCES *.cpp counters/*.cpp measure/*.cpp USES catalog operands train)
