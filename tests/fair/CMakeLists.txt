file(GLOB sources CONFIGURE_DEPENDS *.cpp)
bulkhead_add_test(fair_tests SOURCES ${sources})
target_include_directories(fair_tests PRIVATE "${PROJECT_SOURCE_DIR}/src")
