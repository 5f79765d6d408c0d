# Scores one operation on its device, and confirms a suspicion from its operands. It knows no trainer.
ringfault_layer(operands COLD SOURCES *.cpp USES vote kernels)
