# These reach into the library, whose insides a shared build hides.
if(BUILD_SHARED_LIBS)
  return()
endif()

bulkhead_add_test(proof_tests
  SOURCES cgroup_test.cpp freeze_test.cpp metrics_test.cpp timer_wheel_test.cpp wrap_test.cpp)

# A program of its own, because it replaces the allocators.
bulkhead_add_test(exhaustion_tests SOURCES exhaustion_test.cpp faults.cpp LIBRARIES ${CMAKE_DL_LIBS})
target_link_options(exhaustion_tests PRIVATE LINKER:--wrap=malloc,--wrap=mmap,--wrap=pthread_create)

foreach(target proof_tests exhaustion_tests)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_compile_options(${target} PRIVATE -mcx16)
  endif()
endforeach()
