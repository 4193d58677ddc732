# The checker runs every thread as a fiber of one, which leaves a sanitizer nothing to find.
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()
find_path(Relacy_INCLUDE_DIR relacy/relacy.hpp)
if(NOT Relacy_INCLUDE_DIR)
  message(STATUS "tests/model: skipped, because Relacy is missing")
  return()
endif()

include(library.cmake)

set(BULKHEAD_MODEL_EFFORT 1 CACHE STRING "Multiplies the model checker's random executions")
set(most_executions_for_a_mutation 100000)

function(add_model_test name)
  add_test(NAME ${name} COMMAND model_check ${ARGN})
  math(EXPR timeout "300 * ${BULKHEAD_MODEL_EFFORT}")
  set_tests_properties(${name} PROPERTIES LABELS model TIMEOUT ${timeout})
endfunction()

# Checks each scenario of a file: every execution with up to so many departures, then the samples.
function(explore file departures samples)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS scenarios/${file})
  set_property(DIRECTORY APPEND PROPERTY scenario_files scenarios/${file})
  math(EXPR samples "${samples} * ${BULKHEAD_MODEL_EFFORT}")
  file(STRINGS scenarios/${file} lines REGEX "^SCENARIO")
  foreach(line IN LISTS lines)
    string(REGEX REPLACE "SCENARIO.([a-z_]+).*" "\\1" scenario "${line}")
    add_model_test(Model.${scenario} ${scenario} ${departures} ${samples})
  endforeach()
endfunction()

function(expect_fault scenario mutation)
  add_model_test(Mutation.${mutation} ${scenario} 0 ${most_executions_for_a_mutation} ${mutation})
  set_tests_properties(Mutation.${mutation} PROPERTIES PASS_REGULAR_EXPRESSION "fault in execution")
endfunction()

explore(queue.cpp 2 3000)
explore(waking.cpp 2 2000)
explore(serving.cpp 1 400)
explore(dropping.cpp 1 400)
explore(ending.cpp 1 400)
explore(callbacks.cpp 0 600)
explore(deadlocks.cpp 0 600)
explore(fair.cpp 0 600)
explore(deferring.cpp 0 600)
explore(mixed.cpp 0 1500)
include(mutations.cmake)
add_model_library()

get_property(has_stale_patch DIRECTORY PROPERTY has_stale_patch)
if(has_stale_patch)
  add_test(NAME Model.every_patch_applies COMMAND ${CMAKE_COMMAND} -E false)
  set_tests_properties(Model.every_patch_applies PROPERTIES LABELS model)
endif()

# Relacy jumps between stacks, which a fortified longjmp refuses.
add_library(model_checker OBJECT checker/checker.cpp)
target_include_directories(model_checker PRIVATE . SYSTEM PRIVATE ${Relacy_INCLUDE_DIR})
target_compile_features(model_checker PRIVATE cxx_std_20)
target_compile_options(model_checker PRIVATE -O3 -U_FORTIFY_SOURCE)

get_property(scenario_files DIRECTORY PROPERTY scenario_files)
add_executable(model_check main.cpp seam/system.cpp ${scenario_files})
set_target_properties(model_check PROPERTIES UNITY_BUILD ON)
target_link_libraries(model_check PRIVATE model_library model_checker)
target_link_options(model_check PRIVATE LINKER:--wrap=clock_gettime
  LINKER:--wrap=pthread_key_create,--wrap=pthread_key_delete,--wrap=pthread_setspecific)
