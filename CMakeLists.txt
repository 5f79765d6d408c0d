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
include(cmake/flags.cmake)
include(cmake/layer.cmake)
include(cmake/plugin.cmake)

foreach(folder core kernels net train inject detect recover campaign)
  add_subdirectory(${folder})
endforeach()
add_subdirectory(python)
if(RINGFAULT_WHEEL)
  return()
endif()

foreach(folder sim analysis cli testing)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)
include(cmake/deb.cmake)

if(RINGFAULT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
