find_package(TBB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
bulkhead_add_test(host_tests SOURCES ${sources} LIBRARIES TBB::tbb util)

# That file says why. Unless they are inlined, the linker swaps in instrumented std:: functions.
set_source_files_properties(tbb_calls.cpp PROPERTIES COMPILE_OPTIONS "-fno-sanitize=thread;-O2")
