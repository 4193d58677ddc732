file(GLOB sources CONFIGURE_DEPENDS *.cpp)
bulkhead_add_test(overload_tests SOURCES ${sources})
