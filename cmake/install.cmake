include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The program finds its plug-ins beside itself, so both live in one folder, and bin/ has a link.
set(home ${CMAKE_INSTALL_LIBDIR}/ringfault)
install(TARGETS ringfault RUNTIME DESTINATION ${home})
get_target_property(plugins ringfault_plugins MANUALLY_ADDED_DEPENDENCIES)
install(TARGETS ${plugins} LIBRARY DESTINATION ${home}/plugins)
file(RELATIVE_PATH program /${CMAKE_INSTALL_BINDIR} /${home}/ringfault)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin-link)
file(CREATE_LINK ${program} ${PROJECT_BINARY_DIR}/bin-link/ringfault SYMBOLIC)
install(FILES ${PROJECT_BINARY_DIR}/bin-link/ringfault DESTINATION ${CMAKE_INSTALL_BINDIR})
install(DIRECTORY scenarios DESTINATION ${CMAKE_INSTALL_DATADIR}/ringfault)

# Installs a layer, with its headers and all the layers that it uses.
function(install_layer target)
  get_target_property(installed ${target} EXPORT_NAME)
  if(installed)
    return()
  endif()
  string(REPLACE ringfault_ "" name ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT ringfault ARCHIVE DESTINATION ${home}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  get_target_property(source ${target} SOURCE_DIR)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${source})
  install(DIRECTORY ${source}/ DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/ringfault/${folder}
    FILES_MATCHING PATTERN *.hpp PATTERN cuda EXCLUDE PATTERN mpi EXCLUDE)
  get_target_property(libraries ${target} LINK_LIBRARIES)
  list(FILTER libraries INCLUDE REGEX ^ringfault::)
  list(TRANSFORM libraries REPLACE :: _)
  foreach(library ${libraries})
    install_layer(${library})
  endforeach()
endfunction()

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
