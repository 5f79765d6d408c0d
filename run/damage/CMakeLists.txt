# How much harm a fault has done. A campaign on a PyTorch model uses it too.
ringfault_layer(damage COLD SOURCES *.cpp USES train)
