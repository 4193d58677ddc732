# These reach into the library, whose insides a shared build hides.
if(BUILD_SHARED_LIBS)
  return()
endif()

bulkhead_add_test(proof_tests
  SOURCES cgroup_test.cpp freeze_test.cpp metrics_test.cpp timer_wheel_test.cpp
          wrap_test.cpp)

# A program of its own, because it replaces the allocators.
bulkhead_add_test(resource_tests
  SOURCES costs_test.cpp exhaustion_test.cpp faults.cpp LIBRARIES ${CMAKE_DL_LIBS})
foreach(function malloc mmap pthread_create pthread_mutex_lock syscall)
  target_link_options(resource_tests PRIVATE LINKER:--wrap=${function})
endforeach()

foreach(target proof_tests resource_tests)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/src")
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_compile_options(${target} PRIVATE -mcx16)
  endif()
endforeach()
