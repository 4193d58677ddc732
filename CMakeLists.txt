cmake_minimum_required(VERSION 3.22)
project(bulkhead VERSION 0.1.0 DESCRIPTION "An executor with isolated lanes" LANGUAGES CXX)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/tools/cmake")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

option(BUILD_TESTING "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(BULKHEAD_BENCHMARKS "Build the benchmarks" OFF)

add_subdirectory(src)

if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(tests)
endif()
if(BULKHEAD_BENCHMARKS)
  add_subdirectory(perf)
endif()
