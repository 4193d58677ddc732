find_package(Threads REQUIRED)
find_package(TBB 2021 REQUIRED)
find_package(ConcurrentQueue REQUIRED)
find_package(xxHash REQUIRED)

include(sources.cmake)
add_library(bulkhead ${bulkhead_sources})
add_library(bulkhead::bulkhead ALIAS bulkhead)
target_compile_features(bulkhead PUBLIC cxx_std_20)
target_include_directories(bulkhead
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(bulkhead SYSTEM
  PRIVATE ${ConcurrentQueue_INCLUDE_DIR} ${xxHash_INCLUDE_DIR})
target_link_libraries(bulkhead PUBLIC Threads::Threads PRIVATE TBB::tbb)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(bulkhead PRIVATE -mcx16 -mprfchw)
endif()
