add_custom_target(ringfault_plugins)

# ringfault_plugin(<name> <source>...)
#
# A module that core/plugin.hpp loads on demand, so that the program starts without its libraries.
function(ringfault_plugin name)
  add_library(ringfault_${name} MODULE ${ARGN})
  set_target_properties(ringfault_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden)
  target_link_options(ringfault_${name} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  add_dependencies(ringfault_plugins ringfault_${name})
endfunction()
