bulkhead_add_program(soak SOURCES blocking.cpp ledger.cpp main.cpp mix.cpp ordering.cpp)
target_include_directories(soak PRIVATE "${PROJECT_SOURCE_DIR}/tests")

# Short bursts, so that few tasks make for many of the other operations.
add_test(NAME Soak.LosesDoublesAndHangsNothing COMMAND soak --tasks 200000 --burst 64)
set_tests_properties(Soak.LosesDoublesAndHangsNothing PROPERTIES LABELS soak TIMEOUT 300)
