find_package(Threads REQUIRED)
find_package(TBB 2021 REQUIRED)
find_package(ConcurrentQueue REQUIRED)
find_package(xxHash REQUIRED)

include(sources.cmake)
bulkhead_add_library(bulkhead ${bulkhead_sources})
target_compile_features(bulkhead PUBLIC cxx_std_20)
target_include_directories(bulkhead
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(bulkhead SYSTEM
  PRIVATE ${ConcurrentQueue_INCLUDE_DIR} ${xxHash_INCLUDE_DIR})
target_link_libraries(bulkhead PUBLIC Threads::Threads PRIVATE TBB::tbb)
# Threads run this library's code as they exit, which may be after a dlclose. So whichever shared
# object holds that code, this one or a user's that links it statically, stays loaded.
if(BUILD_SHARED_LIBS)
  target_link_options(bulkhead PRIVATE LINKER:-z,nodelete)
else()
  target_link_options(bulkhead INTERFACE LINKER:-z,nodelete)
endif()
# No thread_local may use the initial-exec model. It would move all the thread-local data of that
# shared object into a reserve of under 2 KB for the whole process, and dlopen fails once that is
# full. The default model calls __tls_get_addr, which is cheaper without the PLT.
if(BUILD_SHARED_LIBS)
  target_compile_options(bulkhead PRIVATE -fno-plt)
endif()
# Merging narrow loads into wide ones stalls on the stores that were just made.
target_compile_options(bulkhead PRIVATE -fno-tree-slp-vectorize)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(bulkhead PRIVATE -mcx16 -mprfchw)
endif()
if(BULKHEAD_OPTIMIZE_CORE)
  target_compile_options(bulkhead PRIVATE -O2)
endif()

bulkhead_install_library(bulkhead PACKAGES TBB PKG_CONFIG tbb DEBIAN libtbb-dev)
