include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# install_link(<link> <target>), both from the prefix, which can then still be moved.
function(install_link link target)
  cmake_path(GET link PARENT_PATH folder)
  file(RELATIVE_PATH relative /${folder} /${target})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/links/${folder})
  file(CREATE_LINK ${relative} ${PROJECT_BINARY_DIR}/links/${link} SYMBOLIC)
  install(FILES ${PROJECT_BINARY_DIR}/links/${link} DESTINATION ${folder})
endfunction()

# The program finds its plug-ins and scenarios beside itself, so bin/ has only a link to it.
set(home ${CMAKE_INSTALL_LIBDIR}/ringfault)
install(TARGETS ringfault RUNTIME DESTINATION ${home})
get_target_property(plugins ringfault_plugins MANUALLY_ADDED_DEPENDENCIES)
install(TARGETS ${plugins} LIBRARY DESTINATION ${home}/plugins)
install_link(${CMAKE_INSTALL_BINDIR}/ringfault ${home}/ringfault)
# NCCL looks for its network plug-ins on the library path.
install_link(${CMAKE_INSTALL_LIBDIR}/libnccl-net-ringfault.so ${home}/plugins/libnccl-net-ringfault.so)
install(DIRECTORY scenarios deploy examples DESTINATION ${CMAKE_INSTALL_DATADIR}/ringfault PATTERN drill EXCLUDE)
install_link(${home}/scenarios ${CMAKE_INSTALL_DATADIR}/ringfault/scenarios)
install(FILES README.md LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY python/examples DESTINATION ${CMAKE_INSTALL_DOCDIR}/python PATTERN __pycache__ EXCLUDE)
# The docs link to these.
foreach(folder scenarios deploy examples)
  install_link(${CMAKE_INSTALL_DOCDIR}/${folder} ${CMAKE_INSTALL_DATADIR}/ringfault/${folder})
endforeach()

# Installs a layer and all the layers that it uses.
function(install_layer target)
  get_target_property(installed ${target} EXPORT_NAME)
  if(installed)
    return()
  endif()
  string(REPLACE ringfault_ "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT ringfault ARCHIVE DESTINATION ${home}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  get_target_property(libraries ${target} LINK_LIBRARIES)
  list(FILTER libraries INCLUDE REGEX ^ringfault::)
  list(TRANSFORM libraries REPLACE :: _)
  foreach(library ${libraries})
    install_layer(${library})
  endforeach()
endfunction()

# Installs a header and all the headers that it includes.
function(install_header header)
  get_property(installed GLOBAL PROPERTY ringfault_headers)
  if(header IN_LIST installed)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY ringfault_headers ${header})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ringfault/${folder})
  file(STRINGS ${header} includes REGEX "^#include \"ringfault/")
  list(TRANSFORM includes REPLACE "^#include \"ringfault/([^\"]+)\".*" "\\1")
  foreach(included ${includes})
    install_header(${included})
  endforeach()
endfunction()

# The public headers. What they include is installed for their sake, and may change.
foreach(header testing/matchers.hpp testing/scenario.hpp campaign/run_result.hpp)
  install_header(${header})
endforeach()
install_layer(ringfault_testing)
# So that `make` builds all that is installed.
add_dependencies(ringfault ringfault_testing)
target_compile_features(ringfault_core PUBLIC cxx_std_20)
target_compile_definitions(ringfault_testing INTERFACE
  $<INSTALL_INTERFACE:RINGFAULT_PLUGIN_FOLDER="$<INSTALL_PREFIX>/${home}/plugins">)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/ringfault)
install(EXPORT ringfault NAMESPACE ringfault:: FILE ringfault-targets.cmake DESTINATION ${package})
write_basic_package_version_file(ringfault-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/ringfault-config.cmake ${PROJECT_BINARY_DIR}/ringfault-config-version.cmake
  DESTINATION ${package})
