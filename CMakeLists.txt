cmake_minimum_required(VERSION 3.25)
# C is enabled because FindHDF5 compiles a C probe.
project(ringfault VERSION 0.4.0 LANGUAGES C CXX)

option(RINGFAULT_TESTS "Configure the tests and benchmarks" ON)
option(RINGFAULT_CUDA "Build the CUDA plug-in if the toolkit is found" ON)
option(RINGFAULT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RINGFAULT_SANITIZE_THREADS "With RINGFAULT_SANITIZE: ThreadSanitizer in their place" OFF)
option(RINGFAULT_FUZZ "With RINGFAULT_SANITIZE and Clang: instrument for libFuzzer" OFF)
option(RINGFAULT_WERROR "Treat compiler warnings as errors" OFF)
option(RINGFAULT_WHEEL "Configure only what the Python module needs, as pip does" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/packages.cmake)
include(cmake/ccache.cmake)
include(cmake/flags.cmake)
include(cmake/layer.cmake)
include(cmake/plugin.cmake)

# The Python module needs only these.
foreach(folder core results kernels link/model net train inject detect recover cluster run/damage
               campaign/scoring python)
  add_subdirectory(${folder})
endforeach()
if(RINGFAULT_WHEEL)
  return()
endif()

foreach(folder link/readers link/doctor link/watch run campaign sim analysis plan testing cli)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)
include(cmake/deb.cmake)

if(RINGFAULT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
