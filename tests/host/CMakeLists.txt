find_package(TBB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
bulkhead_add_test(host_tests SOURCES ${sources} LIBRARIES TBB::tbb util)

# That file says why it does without ThreadSanitizer. Unless they are inlined, the linker swaps in
# instrumented std:: functions. oneTBB's flow graph casts an object that it has destroyed.
set_source_files_properties(tbb_calls.cpp
  PROPERTIES COMPILE_OPTIONS "-fno-sanitize=thread,vptr;-O2")
