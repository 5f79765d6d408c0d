target_sources(ringfault_tests PRIVATE mpi_test.cpp nccl_library_test.cpp ring_test.cpp sockets_test.cpp)

# The tests on the real libnccl. They are a library of their own, because the GPU kit links them too.
add_library(ringfault_nccl_tests OBJECT
  real_nccl.cpp nccl_job_test.cpp nccl_link_faults_test.cpp nccl_teardown_test.cpp)
target_link_libraries(ringfault_nccl_tests PUBLIC ringfault_test_support)
target_link_libraries(ringfault_tests PRIVATE ringfault_nccl_tests)

# Libraries that the tests load into a process. They lie beside the test program.
add_custom_target(ringfault_test_modules)
add_dependencies(ringfault_tests ringfault_test_modules)
function(test_module name)
  add_library(${name} MODULE ${ARGN})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_include_directories(${name} PRIVATE
    $<TARGET_PROPERTY:ringfault_nccl_faults,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_options(${name} PRIVATE -O1 -fno-sanitize=all)
  target_link_options(${name} PRIVATE -fno-sanitize=all)
  add_dependencies(ringfault_test_modules ${name})
endfunction()

set(symbol_table ${PROJECT_SOURCE_DIR}/net/nccl/symbol_table.cpp)
test_module(cuda_stand_in ${symbol_table} cuda_stand_in/cuda_functions.cpp cuda_stand_in/kernels.cpp
  cuda_stand_in/nvml.cpp cuda_stand_in/redirect.cpp)
set_target_properties(cuda_stand_in PROPERTIES CXX_VISIBILITY_PRESET hidden)
target_link_options(cuda_stand_in PRIVATE LINKER:-soname,libnvidia-ml.so.1)
test_module(nccl-net-vendor ${symbol_table} nccl_plugins/vendor.cpp)
test_module(nccl-net-null nccl_plugins/null.cpp)
test_module(old_nccl nccl_plugins/old_nccl.cpp)

if(RINGFAULT_CUDA)
  find_package(CUDAToolkit QUIET)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
set_source_files_properties(nccl_library_test.cpp TARGET_DIRECTORY ringfault_tests
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(CUDAToolkit_FOUND AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  target_include_directories(ringfault_tests SYSTEM PRIVATE ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(ringfault_nccl_tests PUBLIC RINGFAULT_HAS_NCCL="${NCCL_LIBRARY}")
endif()
