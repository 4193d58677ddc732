file(GLOB sources CONFIGURE_DEPENDS *.cpp)
bulkhead_add_test(compose_tests SOURCES ${sources})
