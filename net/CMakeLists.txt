ringfault_layer(net
  SOURCES launcher.cpp placement.cpp process_group.cpp process_transport.cpp ring.cpp
          thread_transport.cpp sockets/socket.cpp sockets/socket_group.cpp
          nccl/communicator.cpp nccl/library.cpp nccl/log.cpp nccl/nccl_cases.cpp
          nccl/fault_plugin.cpp nccl/nccl_transport.cpp nccl/symbol_table.cpp nccl/teardown_watchdog.cpp
          link/burst_errors.cpp link/degradation.cpp link/losses.cpp link/error_model.cpp link/fec_block.cpp link/frame.cpp
          link/histogram.cpp link/histogram_file.cpp link/independent_errors.cpp link/link_ends.cpp
          link/network.cpp link/retransmission.cpp link/wire.cpp
  USES kernels
  LIBRARIES ZLIB::ZLIB nlohmann_json::nlohmann_json)

# The Python module has no wire of its own, and leaves the launch to torchrun.
if(RINGFAULT_WHEEL)
  return()
endif()

target_sources(ringfault_net PRIVATE link/reed_solomon.cpp)
target_link_libraries(ringfault_net PRIVATE ${FEC_LIBRARY})

# Looking again each time finds an MPI that was installed after the first build.
set(MPI_CXX_SKIP_MPICXX ON)
find_program(MPI_WRAPPER mpicxx NO_CACHE)
if(MPI_WRAPPER)
  set(MPI_CXX_COMPILER ${MPI_WRAPPER} CACHE FILEPATH "MPI compiler for CXX")
  find_package(MPI REQUIRED COMPONENTS CXX)
  ringfault_plugin(mpi mpi/mpi_group.cpp)
  target_link_libraries(ringfault_mpi PRIVATE ringfault::net MPI::MPI_CXX)
else()
  message(STATUS "No mpicxx on the path: the MPI plug-in is not built")
endif()
