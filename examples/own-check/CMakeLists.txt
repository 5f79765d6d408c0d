cmake_minimum_required(VERSION 3.25)
project(own_check CXX)

find_package(GTest REQUIRED)
find_package(ringfault REQUIRED)

add_executable(own_check_test own_check_test.cpp)
target_link_libraries(own_check_test PRIVATE ringfault::testing GTest::gmock_main)
