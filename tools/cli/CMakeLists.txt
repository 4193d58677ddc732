bulkhead_need_targets(bulkhead::config)
bulkhead_need_package(CLI11 2 CONFIG)
bulkhead_need_package(nlohmann_json 3.9 CONFIG)
bulkhead_need_package(fmt 9 CONFIG)
bulkhead_need_package(CURL 7.62)

# Everything but main.cpp, so that the tests can link to it.
add_library(bulkhead_commands STATIC
  advise/advice.cpp advise/changes.cpp advise/command.cpp advise/observe_server.cpp
  advise/safeguards.cpp advise/sizing.cpp
  io/http.cpp io/input.cpp io/json.cpp io/output.cpp
  load/command.cpp load/dependency.cpp load/observe_trace.cpp load/plot.cpp load/report.cpp
  load/runner.cpp load/scenario.cpp load/setup.cpp load/simulated_backend.cpp load/summary.cpp
  load/tables.cpp load/threaded_backend.cpp load/trace.cpp
  metrics/buckets.cpp metrics/culprits.cpp metrics/exposition.cpp metrics/interval.cpp
  metrics/scrape.cpp metrics/server.cpp
  text/format.cpp text/table.cpp
  top/command.cpp top/screen.cpp top/view.cpp)
target_include_directories(bulkhead_commands PUBLIC .)
target_link_libraries(bulkhead_commands
  PUBLIC bulkhead::config
  PRIVATE CURL::libcurl fmt::fmt nlohmann_json::nlohmann_json)
target_include_directories(bulkhead_commands PUBLIC ..)  # For svg/.
set_target_properties(bulkhead_commands PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

bulkhead_add_program(bulkhead_cli SOURCES main.cpp LIBRARIES bulkhead_commands CLI11::CLI11)
target_compile_definitions(bulkhead_cli PRIVATE BULKHEAD_VERSION="${PROJECT_VERSION}")
set_target_properties(bulkhead_cli PROPERTIES OUTPUT_NAME bulkhead)
bulkhead_install_program(bulkhead_cli)
