ringfault_layer(plan
  SOURCES *.cpp
  USES analysis risk sim)
