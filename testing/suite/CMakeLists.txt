# The runner of a suite of scenarios. It needs the simulator and the link doctor, and is not installed.
ringfault_layer(suite COLD SOURCES *.cpp USES analysis run sim)
