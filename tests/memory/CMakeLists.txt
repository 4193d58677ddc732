# These reach into the library, whose insides a shared build hides.
if(BUILD_SHARED_LIBS)
  return()
endif()

bulkhead_add_test(memory_tests SOURCES pool_test.cpp thread_context_test.cpp)
target_include_directories(memory_tests PRIVATE "${PROJECT_SOURCE_DIR}/src")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_compile_options(memory_tests PRIVATE -mcx16)
endif()
