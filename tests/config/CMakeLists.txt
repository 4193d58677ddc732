if(TARGET bulkhead::config)
  bulkhead_add_test(config_tests SOURCES config_test.cpp LIBRARIES bulkhead::config)
endif()
