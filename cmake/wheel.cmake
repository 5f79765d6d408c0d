# What pip puts into the folder of the Python package. The program and the module both look for
# `plugins` beside themselves, and the program looks for `scenarios` there too.
install(TARGETS ringfault _native DESTINATION ringfault)
get_target_property(plugins ringfault_plugins MANUALLY_ADDED_DEPENDENCIES)
install(TARGETS ${plugins} DESTINATION ringfault/plugins)
install(DIRECTORY scenarios python/examples DESTINATION ringfault PATTERN __pycache__ EXCLUDE)

# nanobind is compiled into the module.
file(GLOB nanobind_licence ${NB_DIR}/../nanobind-*.dist-info/licenses/LICENSE)
install(FILES ${nanobind_licence} DESTINATION ${SKBUILD_METADATA_DIR}/licenses/nanobind)
