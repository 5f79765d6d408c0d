cmake_minimum_required(VERSION 3.25)
# C is enabled because FindHDF5 compiles a C probe.
project(ringfault VERSION 0.2.0 LANGUAGES C CXX)

option(RINGFAULT_TESTS "Configure the tests and benchmarks" ON)
option(RINGFAULT_CUDA "Build the CUDA plug-in if the toolkit is found" ON)
option(RINGFAULT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RINGFAULT_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

find_package(Boost 1.74 CONFIG REQUIRED COMPONENTS context program_options)
find_package(fmt 9 REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(hwy 1.0.3 REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus 3.3 REQUIRED)
find_package(ZLIB REQUIRED)
find_library(FEC_LIBRARY fec REQUIRED)
find_library(SIMGRID_LIBRARY simgrid REQUIRED)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h REQUIRED)

include(cmake/flags.cmake)
include(cmake/layer.cmake)
include(cmake/plugin.cmake)

foreach(folder core kernels net train inject detect recover campaign sim analysis cli)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)

if(RINGFAULT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
