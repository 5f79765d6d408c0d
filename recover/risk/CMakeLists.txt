# It knows nothing of training, so that the PyTorch guard and the planner can use it too.
ringfault_layer(risk SOURCES alarm_share.cpp rollback_risk.cpp USES core)
