# Builds <name>.cpp and, as a test, checks that it succeeds and prints exactly these lines.
function(add_example name)
  bulkhead_add_program(example_${name} SOURCES ${name}.cpp)
  list(JOIN ARGN "\n" expected)
  add_test(NAME Example.${name}
    COMMAND sh -c [[printed=$("$0") && echo "$printed" && test "$printed" = "$1"]]
      $<TARGET_FILE:example_${name}> "${expected}")
  set_tests_properties(Example.${name} PROPERTIES TIMEOUT 120 LABELS examples)
endfunction()

add_example(callback "reports said queue_full" "rows: 42")
add_example(coroutine "price: 30" "payments said closed")
add_example(epoll "sum of squares: 385")
add_example(permits "call 1 starts" "call 2 starts" "waiting: 1" "call 3 starts")
add_example(worker_hooks "connections: 3" "rows: 42" "connections: 0")
add_example(trace_context
  "request-1 in api: ordered" "request-1 in mail: confirmed"
  "request-2 in api: ordered" "request-2 in mail: confirmed")

bulkhead_need_targets(bulkhead::asio)
bulkhead_need_package(Asio)
add_example(asio "rows: 42" "upstream said queue_full")
target_link_libraries(example_asio PRIVATE bulkhead::asio Asio::asio)

bulkhead_need_targets(bulkhead::config bulkhead::prometheus)
bulkhead_need_package(Boost 1.81 CONFIG)
bulkhead_need_package(CLI11)
bulkhead_add_program(job_server
  SOURCES job_server/main.cpp job_server/server.cpp
  LIBRARIES bulkhead::asio bulkhead::config bulkhead::prometheus Boost::headers CLI11::CLI11)
target_compile_definitions(job_server PRIVATE BULKHEAD_BOOST_ASIO)

find_package(PostgreSQL QUIET)
if(PostgreSQL_FOUND)
  target_sources(job_server PRIVATE job_server/database.cpp)
  target_link_libraries(job_server PRIVATE PostgreSQL::PostgreSQL)
  set_target_properties(job_server PROPERTIES HAS_DATABASE ON)
else()
  target_sources(job_server PRIVATE job_server/no_database.cpp)
endif()

# The client that job_server/database/measure runs. The server builds without it.
find_package(CURL 7.66 QUIET)
find_package(fmt 9 CONFIG QUIET)
if(CURL_FOUND AND fmt_FOUND)
  bulkhead_add_program(database_load
    SOURCES job_server/database/load.cpp job_server/database/main.cpp job_server/database/report.cpp
    LIBRARIES CLI11::CLI11 CURL::libcurl fmt::fmt)
  target_include_directories(database_load PRIVATE ..)  # For svg/.
  set_target_properties(database_load PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
