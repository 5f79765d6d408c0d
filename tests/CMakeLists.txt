find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

add_library(ringfault_test_support STATIC
  support/launch.cpp support/program.cpp support/restarts.cpp support/runs.cpp support/scratch.cpp)
target_include_directories(ringfault_test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ringfault_test_support
  PUBLIC ringfault::plan ringfault::testing GTest::gmock_main nlohmann_json::nlohmann_json)
target_compile_definitions(ringfault_test_support PUBLIC
  RINGFAULT_SOURCE_DIR="${PROJECT_SOURCE_DIR}" RINGFAULT_BREAK_AT="$<TARGET_FILE:break_at>")
add_library(break_at MODULE support/break_at.cpp)
target_compile_options(break_at PRIVATE -fno-sanitize=all)

# These folders hold nothing but tests of ringfault_tests. The others list theirs.
set(folders analysis campaign cli core detect inject link plan recover run sim testing train)
list(TRANSFORM folders APPEND /*_test.cpp)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${folders})
list(FILTER sources EXCLUDE REGEX allocation_test)
add_executable(ringfault_tests ${sources} fuzz/parsers.cpp fuzz/parsers_test.cpp
  kernels/arithmetic_test.cpp kernels/emulator_test.cpp kernels/fingerprint_test.cpp kernels/simd_test.cpp)
target_link_libraries(ringfault_tests
  PRIVATE ringfault_test_support ringfault::nccl_faults ringfault_cuda_emulator rapidcheck)
ringfault_link_first(ringfault_tests core train sim)
add_subdirectory(kernels/selftest)
add_subdirectory(net)
add_dependencies(ringfault_tests ringfault break_at)

if(TARGET _native)
  add_library(module_with_largest MODULE EXCLUDE_FROM_ALL detect/module_with_largest.cpp $<TARGET_OBJECTS:_native>)
  target_link_libraries(module_with_largest PRIVATE ringfault::guard_bindings ringfault::faults_bindings)
  target_link_options(module_with_largest PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections)
  add_dependencies(ringfault_python module_with_largest)
endif()

# Tests that have a case for a GPU go here. The GPU kit carries them as the program gpu_tests.
add_library(ringfault_cuda_tests OBJECT
  kernels/cuda_overlap_test.cpp kernels/cuda_sizes_test.cpp kernels/cuda_stream_test.cpp kernels/cuda_test.cpp)
target_link_libraries(ringfault_cuda_tests PUBLIC ringfault_test_support ringfault_cuda_emulator)
set_target_properties(ringfault_cuda_tests PROPERTIES UNITY_BUILD ON)
target_link_libraries(ringfault_tests PRIVATE ringfault_cuda_tests)
add_executable(gpu_tests EXCLUDE_FROM_ALL)
target_link_libraries(gpu_tests PRIVATE ringfault_cuda_tests ringfault_nccl_tests)
add_dependencies(gpu_tests ringfault ringfault_test_modules)
add_subdirectory(${PROJECT_SOURCE_DIR}/gpu_kit ${PROJECT_BINARY_DIR}/gpu_kit)

# Plug-ins are looked for beside the program that runs.
file(CREATE_LINK ../plugins ${CMAKE_CURRENT_BINARY_DIR}/plugins SYMBOLIC)
gtest_discover_tests(ringfault_tests DISCOVERY_TIMEOUT 60 NO_PRETTY_VALUES PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)

# Tests spend their time in the libraries, so optimising them would only slow the build.
target_compile_options(ringfault_test_support PUBLIC -O0)
set_target_properties(ringfault_tests ringfault_test_support PROPERTIES UNITY_BUILD ON)

# They define CUDA's keywords as macros.
set_source_files_properties(kernels/cuda_stream_test.cpp kernels/emulator_test.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB_RECURSE scenarios CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
  ${PROJECT_SOURCE_DIR}/scenarios/*.toml)
# The rest have their tests in campaign/, plan/, sim/ and testing/.
list(FILTER scenarios EXCLUDE REGEX "^scenarios/(campaigns|plan|reported|sim)/")
foreach(scenario ${scenarios})
  add_test(NAME ${scenario} COMMAND ringfault run ${scenario} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  # The last line appears only if there is an [expect] table and it is met.
  set_tests_properties(${scenario} PROPERTIES LABELS long PASS_REGULAR_EXPRESSION "\nexpect +met\n$")
endforeach()

if(RINGFAULT_FUZZ)
  add_executable(ringfault_fuzzer fuzz/fuzzer.cpp fuzz/parsers.cpp)
  target_include_directories(ringfault_fuzzer PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(ringfault_fuzzer
    PRIVATE ringfault::link_doctor ringfault::campaign ringfault::nccl_faults ringfault::sim nlohmann_json::nlohmann_json)
  target_link_options(ringfault_fuzzer PRIVATE -fsanitize=fuzzer)
endif()

if(RINGFAULT_SANITIZE_THREADS)
  # Some tests of ringfault_tests, which need neither the program nor the layers that have no threads.
  add_executable(thread_tests core/support_test.cpp net/ring_test.cpp run/operations_test.cpp
    run/threads_test.cpp support/runs.cpp support/scratch.cpp)
  target_include_directories(thread_tests PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_link_libraries(thread_tests PRIVATE ringfault::testing GTest::gmock_main rapidcheck)
  target_compile_options(thread_tests PRIVATE -O0)
  ringfault_link_first(thread_tests core train)
  gtest_discover_tests(thread_tests TEST_PREFIX tsan/ DISCOVERY_TIMEOUT 60 PROPERTIES ENVIRONMENT RC_PARAMS=seed=1)
endif()

if(NOT RINGFAULT_SANITIZE)
  # It replaces malloc, as the sanitizers do.
  add_executable(allocation_test train/allocation_test.cpp)
  target_link_libraries(allocation_test PRIVATE ringfault_test_support)
  gtest_discover_tests(allocation_test)

  add_executable(dump_training tools/dump_training.cpp)
  target_link_libraries(dump_training PRIVATE ringfault::campaign)

  add_subdirectory(layering)

  add_test(NAME installed_example COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}
    -DSOURCE=${PROJECT_SOURCE_DIR} -DWORK=${CMAKE_CURRENT_BINARY_DIR}/installed
    -P ${CMAKE_CURRENT_SOURCE_DIR}/testing/installed_example.cmake)
endif()
