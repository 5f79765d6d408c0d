ringfault_layer(inject WARM
  SOURCES *.cpp defects/*.cpp
  USES train)

add_subdirectory(nccl)
