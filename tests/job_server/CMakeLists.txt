if(NOT TARGET job_server)
  return()
endif()

bulkhead_add_test(job_server_tests SOURCES job_server_test.cpp)
add_dependencies(job_server_tests job_server)
target_compile_definitions(job_server_tests PRIVATE
  JOB_SERVER="$<TARGET_FILE:job_server>"
  JOB_SERVER_HAS_DATABASE=$<BOOL:$<TARGET_PROPERTY:job_server,HAS_DATABASE>>
  JOB_SERVER_SOURCE="${PROJECT_SOURCE_DIR}/tools/examples/job_server")
