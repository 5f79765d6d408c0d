ringfault_layer(inject WARM
  SOURCES *.cpp defects/*.cpp
  USES train)

if(NOT RINGFAULT_WHEEL)
  add_subdirectory(nccl)
endif()
