file(GLOB sources CONFIGURE_DEPENDS *.cpp)
bulkhead_add_test(executor_tests SOURCES ${sources})
target_link_options(executor_tests PRIVATE LINKER:--wrap=mmap,--wrap=munmap)

# Two batches: each parses GoogleTest once, and they compile side by side.
list(LENGTH sources count)
math(EXPR half "(${count} + 1) / 2")
set_target_properties(executor_tests PROPERTIES UNITY_BUILD_BATCH_SIZE ${half})
