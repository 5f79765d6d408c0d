# Finds the libraries. A wheel needs fewer than the program, and all that are missing are named
# in one message.
set(missing_packages "")
macro(ringfault_need found debian_name)
  if(NOT ${found})
    list(APPEND missing_packages ${debian_name})
  endif()
endmacro()

find_package(Threads REQUIRED)
find_package(fmt 9 QUIET)
ringfault_need(fmt_FOUND libfmt-dev)
find_package(HDF5 QUIET COMPONENTS C)
ringfault_need(HDF5_FOUND libhdf5-dev)
find_package(hwy 1.0.3 QUIET)
ringfault_need(hwy_FOUND libhwy-dev)
find_package(nlohmann_json 3.11 QUIET)
ringfault_need(nlohmann_json_FOUND nlohmann-json3-dev)
find_package(tomlplusplus 3.3 QUIET)
ringfault_need(tomlplusplus_FOUND libtomlplusplus-dev)
find_package(ZLIB QUIET)
ringfault_need(ZLIB_FOUND zlib1g-dev)
find_path(RANDOM123_INCLUDE_DIR Random123/philox.h)
ringfault_need(RANDOM123_INCLUDE_DIR librandom123-dev)

if(NOT RINGFAULT_WHEEL)
  find_package(Boost 1.74 CONFIG QUIET COMPONENTS context program_options)
  ringfault_need(Boost_FOUND "libboost-context-dev libboost-program-options-dev")
  find_library(FEC_LIBRARY fec)
  ringfault_need(FEC_LIBRARY libfec-dev)
  find_path(RAPIDJSON_INCLUDE_DIR rapidjson/reader.h)
  ringfault_need(RAPIDJSON_INCLUDE_DIR rapidjson-dev)
  find_library(SIMGRID_LIBRARY simgrid)
  ringfault_need(SIMGRID_LIBRARY libsimgrid-dev)
endif()

if(missing_packages)
  list(JOIN missing_packages " " missing_packages)
  message(FATAL_ERROR
    "ringfault needs libraries that are missing or too old. On Debian 12, Ubuntu 24.04 or later:\n"
    "  apt-get install ${missing_packages}\n"
    "Elsewhere install their like, and name the prefix in CMAKE_PREFIX_PATH.")
endif()
