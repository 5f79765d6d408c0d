cmake_minimum_required(VERSION 3.25)
# cmake/packages.cmake enables the languages, so that a missing compiler is named with the libraries.
project(ringfault VERSION 0.4.0 LANGUAGES NONE)

option(RINGFAULT_TESTS "Configure the tests and benchmarks" ON)
option(RINGFAULT_CUDA "Build the CUDA plug-in if the toolkit is found" ON)
option(RINGFAULT_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(RINGFAULT_SANITIZE_THREADS "With RINGFAULT_SANITIZE: ThreadSanitizer in their place" OFF)
option(RINGFAULT_FUZZ "With RINGFAULT_SANITIZE and Clang: instrument for libFuzzer" OFF)
option(RINGFAULT_WERROR "Treat compiler warnings as errors" OFF)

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

foreach(folder core results kernels link/model net train inject detect recover cluster run/damage
               campaign/scoring python link/readers link/doctor link/watch run campaign sim analysis plan
               testing cli)
  add_subdirectory(${folder})
endforeach()

# scikit-build-core sets SKBUILD when pip builds the package.
if(SKBUILD)
  include(cmake/wheel.cmake)
else()
  include(cmake/install.cmake)
  include(cmake/deb.cmake)
endif()

if(RINGFAULT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
