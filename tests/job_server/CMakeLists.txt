if(NOT TARGET job_server)
  return()
endif()

bulkhead_add_test(job_server_tests SOURCES job_server_test.cpp)
add_dependencies(job_server_tests job_server)
target_compile_definitions(job_server_tests PRIVATE
  JOB_SERVER="$<TARGET_FILE:job_server>"
  JOB_SERVER_HAS_DATABASE=$<BOOL:$<TARGET_PROPERTY:job_server,HAS_DATABASE>>
  JOB_SERVER_SOURCE="${PROJECT_SOURCE_DIR}/tools/examples/job_server")

if(TARGET bulkhead_cli)
  find_package(nlohmann_json CONFIG REQUIRED)
  bulkhead_add_test(on_call_tests SOURCES on_call_test.cpp LIBRARIES nlohmann_json::nlohmann_json)
  add_dependencies(on_call_tests bulkhead_cli job_server)
  target_compile_definitions(on_call_tests PRIVATE
    ALERTS="${PROJECT_SOURCE_DIR}/tools/monitoring/alerts.yml"
    BULKHEAD_CLI="$<TARGET_FILE:bulkhead_cli>"
    JOB_SERVER="$<TARGET_FILE:job_server>"
    JOB_SERVER_SOURCE="${PROJECT_SOURCE_DIR}/tools/examples/job_server")
endif()
