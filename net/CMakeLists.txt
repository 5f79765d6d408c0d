ringfault_layer(net
  SOURCES *.cpp sockets/*.cpp nccl/*.cpp
  USES kernels link_model
  LIBRARIES nlohmann_json::nlohmann_json)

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
