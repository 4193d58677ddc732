file(GLOB sources CONFIGURE_DEPENDS *.cpp)
bulkhead_add_test(fair_tests SOURCES ${sources})
