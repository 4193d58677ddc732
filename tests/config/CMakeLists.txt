if(TARGET bulkhead::config)
  bulkhead_add_test(config_tests SOURCES config_test.cpp LIBRARIES bulkhead::config)
  target_compile_definitions(config_tests PRIVATE VERSION1="${CMAKE_CURRENT_SOURCE_DIR}/version1/")
endif()
