if(NOT TARGET bulkhead_cli OR NOT TARGET bulkhead::prometheus)
  return()
endif()

bulkhead_add_test(cli_tests
  SOURCES advice_test.cpp command_test.cpp load_test.cpp metrics_test.cpp output_test.cpp
          result_test.cpp version1_test.cpp
  LIBRARIES bulkhead_commands bulkhead::prometheus)
add_dependencies(cli_tests bulkhead_cli)
target_compile_definitions(cli_tests PRIVATE
  BULKHEAD_CLI="$<TARGET_FILE:bulkhead_cli>"
  VERSION1="${CMAKE_CURRENT_SOURCE_DIR}/version1/"
  SCENARIOS="${PROJECT_SOURCE_DIR}/tools/scenarios/")
