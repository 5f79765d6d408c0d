# The one definition of each check. It knows no trainer, so the PyTorch guard, the simulator and the
# planner use it too.
ringfault_layer(catalog WARM SOURCES *.cpp USES vote)
