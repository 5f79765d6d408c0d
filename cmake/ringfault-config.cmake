include(CMakeFindDependencyMacro)

# FindHDF5 compiles a C probe.
enable_language(C)
find_dependency(fmt 9)
find_dependency(HDF5 COMPONENTS C)
find_dependency(hwy)
find_dependency(nlohmann_json)
find_dependency(Threads)
find_dependency(tomlplusplus)
find_dependency(ZLIB)

include(${CMAKE_CURRENT_LIST_DIR}/ringfault-targets.cmake)
