find_package(benchmark REQUIRED)
find_package(TBB 2021 REQUIRED)
find_package(ConcurrentQueue REQUIRED)
find_package(fmt 9 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

bulkhead_add_program(bulkhead_bench
  SOURCES
    main.cpp
    harness/measure.cpp
    harness/tally.cpp
    report/chart.cpp
    report/results.cpp
    report/summary.cpp
    report/tables.cpp
    contenders/asio.cpp
    contenders/contender.cpp
    contenders/event_loop.cpp
    contenders/folly.cpp
    contenders/keyed.cpp
    contenders/ours.cpp
    contenders/taskflow.cpp
    contenders/tbb.cpp
    contenders/threads.cpp
    rows/async.cpp
    rows/bursts.cpp
    rows/compose.cpp
    rows/counters.cpp
    rows/fair.cpp
    rows/handoff.cpp
    rows/limits.cpp
    rows/memory.cpp
    rows/overload.cpp
    rows/quiet.cpp
    rows/server.cpp
    rows/tenants.cpp
    rows/weights.cpp
  LIBRARIES bulkhead::asio benchmark::benchmark fmt::fmt nlohmann_json::nlohmann_json TBB::tbb)
target_include_directories(bulkhead_bench PRIVATE . ../tools)
target_include_directories(bulkhead_bench SYSTEM PRIVATE "${ConcurrentQueue_INCLUDE_DIR}")

# Each contender is a unit of its own, because GCC stops inlining in a large one. A linter is
# quicker with one unit for all.
if(CMAKE_UNITY_BUILD)
  set_target_properties(bulkhead_bench PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
else()
  set_target_properties(bulkhead_bench PROPERTIES UNITY_BUILD_MODE GROUP)
  file(GLOB report_sources report/*.cpp)
  file(GLOB row_sources harness/*.cpp rows/*.cpp)
  list(FILTER row_sources EXCLUDE REGEX "/(async|compose).cpp$")
  set_source_files_properties(main.cpp ${report_sources} PROPERTIES UNITY_GROUP report)
  set_source_files_properties(${row_sources} contenders/contender.cpp PROPERTIES UNITY_GROUP rows)
endif()

# Two more peers, where CMAKE_PREFIX_PATH leads to them.
find_package(Taskflow QUIET)
if(Taskflow_FOUND)
  target_link_libraries(bulkhead_bench PRIVATE Taskflow::Taskflow)
  target_compile_definitions(bulkhead_bench PRIVATE BULKHEAD_PERF_TASKFLOW)
endif()

find_package(folly QUIET)
if(folly_FOUND)
  # Its package file uses these and does not look for them.
  set(GFLAGS_SHARED ON)
  find_package(gflags REQUIRED)
  find_package(glog REQUIRED)
  find_package(Threads REQUIRED)
  target_link_libraries(bulkhead_bench PRIVATE Folly::folly glog::glog)
  # It may bring a newer libstdc++, which every contender then uses.
  target_link_directories(bulkhead_bench PRIVATE "${FOLLY_PREFIX_DIR}/lib")
  target_compile_definitions(bulkhead_bench PRIVATE BULKHEAD_PERF_FOLLY)
endif()
