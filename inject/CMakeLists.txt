ringfault_layer(inject COLD
  SOURCES bit_faults.cpp corruption.cpp fault.cpp injector.cpp link_fault.cpp
          link_injector.cpp target.cpp trigger.cpp
  USES train)
