# The kit's _native.abi3.so. It is a project apart because nanobind serves one Python in a project,
# and the main build may use Python 3.11. Only the bindings are compiled here: the layers come from
# the build folder that ringfault_DIR names.
cmake_minimum_required(VERSION 3.25)
project(ringfault_kit_module LANGUAGES CXX)
find_package(ringfault CONFIG REQUIRED)

# The included files expect these to be ringfault's.
get_filename_component(PROJECT_SOURCE_DIR ../.. ABSOLUTE)
set(PROJECT_VERSION ${ringfault_VERSION})

set(CMAKE_BUILD_TYPE Release)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 20)
include(${PROJECT_SOURCE_DIR}/cmake/flags.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/layer.cmake)

execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
add_subdirectory(${PROJECT_SOURCE_DIR}/python/native native)
