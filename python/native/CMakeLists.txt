find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(FATAL_ERROR "ringfault needs the headers of Python 3.11 or later: apt-get install python3-dev")
endif()
# nanobind uses the stable ABI only if this target exists. CMake 3.25 does not define it, and on
# Linux it has nothing to link.
add_library(Python::SABIModule INTERFACE IMPORTED)
find_package(nanobind CONFIG REQUIRED)

ringfault_layer(borrowed COLD SOURCES borrowed.cpp USES kernels)

# With Python 3.12 or later this makes _native.abi3.so, which every later Python loads too.
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS module.cpp kernels.cpp)
# nanobind names its library after the ABI.
get_target_property(nanobind_library _native LINK_LIBRARIES)
target_link_libraries(_native PRIVATE ringfault::borrowed)
target_compile_definitions(_native PRIVATE RINGFAULT_VERSION="${PROJECT_VERSION}")
# A process may hold other copies of our libraries, as PyTorch's fmt is.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

set_target_properties(${nanobind_library} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(${nanobind_library} PRIVATE -w)
target_link_libraries(ringfault_borrowed PUBLIC ${nanobind_library} Python::Module)
set_target_properties(ringfault_borrowed PROPERTIES EXCLUDE_FROM_ALL ON CXX_VISIBILITY_PRESET hidden)

# The checks and the faults are targets apart, so that here too a check cannot see a fault.
foreach(part guard faults)
  add_subdirectory(${part} EXCLUDE_FROM_ALL)
  set_target_properties(ringfault_${part}_bindings PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_link_libraries(_native PRIVATE ringfault::${part}_bindings)
endforeach()
