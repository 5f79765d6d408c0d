ringfault_layer(nccl_faults WARM
  SOURCES injection_log.cpp link_state.cpp message_fault.cpp payload.cpp rank_faults.cpp
          send_queue.cpp sender.cpp wrapped_transport.cpp
  USES inject
  LIBRARIES nlohmann_json::nlohmann_json)

# NCCL finds the plug-in by this name. It keeps its counts when NCCL unloads it, thanks to nodelete.
# A vendor's plug-in exports tables of the same names as ours, and -Bsymbolic keeps the two apart.
ringfault_plugin(nccl_net plugin.cpp)
set_target_properties(ringfault_nccl_net PROPERTIES OUTPUT_NAME nccl-net-ringfault)
target_link_libraries(ringfault_nccl_net PRIVATE ringfault::nccl_faults)
target_link_options(ringfault_nccl_net PRIVATE
  LINKER:-soname,libnccl-net-ringfault.so LINKER:-z,nodelete LINKER:-Bsymbolic LINKER:--gc-sections)
