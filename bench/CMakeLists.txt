find_package(benchmark REQUIRED)

add_executable(fingerprint_bench EXCLUDE_FROM_ALL fingerprint_bench.cpp)
target_link_libraries(fingerprint_bench PRIVATE ringfault::kernels benchmark::benchmark)
# The plain read is the yardstick, so it gets the best code that this processor can run.
target_compile_options(fingerprint_bench PRIVATE -O3 -march=native)
