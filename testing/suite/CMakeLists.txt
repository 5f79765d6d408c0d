# The parts of a suite of scenarios that need the simulator and the link doctor. It is not installed.
ringfault_layer(suite COLD SOURCES *.cpp USES analysis sim)
