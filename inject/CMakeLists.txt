ringfault_layer(inject WARM
  SOURCES bit_faults.cpp corruption.cpp defect.cpp elements.cpp fault.cpp injector.cpp
          injector_sites.cpp link_fault.cpp link_injector.cpp target.cpp target_set.cpp trigger.cpp
          value_faults.cpp
          defects/delay.cpp defects/hold.cpp defects/narrow_norm.cpp defects/on_host.cpp
          defects/reorder.cpp defects/skip.cpp defects/stale.cpp
  USES train)

if(NOT RINGFAULT_WHEEL)
  add_subdirectory(nccl)
endif()
