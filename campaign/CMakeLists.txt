ringfault_layer(campaign COLD SOURCES *.cpp USES run trial_scoring)
