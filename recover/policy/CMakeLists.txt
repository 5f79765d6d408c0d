# The keys of [recovery], and the rules for blame and rollback that need no trainer. The PyTorch guard
# and the planner use them too.
ringfault_layer(recovery_policy WARM SOURCES *.cpp USES core)
