ringfault_layer(borrowed COLD SOURCES borrowed.cpp USES kernels)

nanobind_add_module(_native NB_SUPPRESS_WARNINGS module.cpp kernels.cpp)
target_link_libraries(_native PRIVATE ringfault::borrowed)
target_compile_definitions(_native PRIVATE RINGFAULT_VERSION="${PROJECT_VERSION}")
# A process may hold other copies of our libraries, as PyTorch's fmt is.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)

set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_options(nanobind-static PRIVATE -w)
target_link_libraries(ringfault_borrowed PUBLIC nanobind-static Python::Module)
set_target_properties(ringfault_borrowed PROPERTIES EXCLUDE_FROM_ALL ON CXX_VISIBILITY_PRESET hidden)

# The checks and the faults are targets apart, so that here too a check cannot see a fault.
foreach(part guard faults)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${part}/CMakeLists.txt)
    add_subdirectory(${part} EXCLUDE_FROM_ALL)
    set_target_properties(ringfault_${part}_bindings PROPERTIES CXX_VISIBILITY_PRESET hidden)
    target_link_libraries(_native PRIVATE ringfault::${part}_bindings)
  endif()
endforeach()
