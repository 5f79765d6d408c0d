# The files are compiled as one unit, since parsing the headers takes longer than any kernel.
set(unit "")
foreach(name accumulate attention attention_identities checksum column_sum corrupt cross_entropy cuda_device
             embed fingerprint gelu layer_norm matmul rotary segment_sums summarize suspects swiglu update
             fast/attention fast/column_sums fast/cross_entropy fast/matmul)
  string(APPEND unit "#include \"ringfault/kernels/cuda/${name}.cu\"\n")
endforeach()
string(APPEND unit "#include \"ringfault/kernels/cuda/burn_in/tiles.cu\"\n")

add_library(ringfault_cuda_emulator STATIC emulator/cublas.cpp emulator/executor.cpp)
target_link_libraries(ringfault_cuda_emulator PUBLIC ringfault::kernels PRIVATE Boost::context)
set_target_properties(ringfault_cuda_emulator PROPERTIES CXX_VISIBILITY_PRESET hidden)

file(CONFIGURE OUTPUT emulated.cpp CONTENT "${unit}")
ringfault_plugin(cuda_emulated ${CMAKE_CURRENT_BINARY_DIR}/emulated.cpp emulator/counters.cpp)
target_link_libraries(ringfault_cuda_emulated PRIVATE ringfault_cuda_emulator)
target_compile_options(ringfault_cuda_emulated PRIVATE -Wno-unknown-pragmas)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(ringfault_cuda_emulated PRIVATE -mfma)
endif()

if(RINGFAULT_CUDA)
  include(CheckLanguage)
  check_language(CUDA)
  find_package(CUDAToolkit 12 QUIET)
endif()
if(RINGFAULT_CUDA AND CMAKE_CUDA_COMPILER AND CUDAToolkit_FOUND)
  # Later GPUs compile sm_80's PTX when it is loaded.
  set(CMAKE_CUDA_ARCHITECTURES "80;90-real" CACHE STRING "GPUs to compile for")
  enable_language(CUDA)
  set(CMAKE_CUDA_STANDARD 20)
  # CMake before 3.25.2 does not know that nvcc has C++20.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
  set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
  file(CONFIGURE OUTPUT native.cu
    CONTENT "${unit}#include \"ringfault/kernels/cuda/fast/load_cublas.cu\"\n")
  ringfault_plugin(cuda ${CMAKE_CURRENT_BINARY_DIR}/native.cu)
  target_link_libraries(ringfault_cuda PRIVATE ringfault::kernels)
  target_compile_options(ringfault_cuda PRIVATE --expt-relaxed-constexpr)
else()
  message(STATUS "No CUDA toolkit 12 or later is in use: the CUDA plug-in is not built")
endif()
