target_sources(ringfault_tests PRIVATE
  fec_test.cpp mpi_test.cpp retransmission_test.cpp ring_test.cpp sockets_test.cpp)

# The tests that use NCCL. They are a library of their own, because the GPU kit links them too.
add_library(ringfault_nccl_tests OBJECT nccl_test.cpp real_nccl_test.cpp)
target_link_libraries(ringfault_nccl_tests PUBLIC ringfault_test_support)
target_link_libraries(ringfault_tests PRIVATE ringfault_nccl_tests)

add_library(stand_in_nccl MODULE stand_in_nccl.cpp)
target_compile_definitions(ringfault_nccl_tests PRIVATE RINGFAULT_STAND_IN_NCCL="$<TARGET_FILE:stand_in_nccl>")
add_dependencies(ringfault_nccl_tests stand_in_nccl)

if(RINGFAULT_CUDA)
  find_package(CUDAToolkit QUIET)
  find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
  find_library(NCCL_LIBRARY nccl HINTS ${CUDAToolkit_LIBRARY_DIR})
endif()
set_source_files_properties(real_nccl_test.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(CUDAToolkit_FOUND AND NCCL_INCLUDE_DIR AND NCCL_LIBRARY)
  target_include_directories(ringfault_nccl_tests SYSTEM PRIVATE ${NCCL_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(ringfault_nccl_tests PRIVATE RINGFAULT_HAS_NCCL="${NCCL_LIBRARY}")
endif()
