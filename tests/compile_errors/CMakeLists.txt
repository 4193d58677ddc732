set(name WrongCalls.EachGivesOneShortErrorThatSaysWhatWasExpected)
add_test(NAME ${name}
  COMMAND ${CMAKE_COMMAND} "-Dcompiler=${CMAKE_CXX_COMPILER}"
          "-Dinclude=${PROJECT_SOURCE_DIR}/include"
          "-Dsource=${CMAKE_CURRENT_SOURCE_DIR}/wrong_calls.txt"
          -P "${CMAKE_CURRENT_SOURCE_DIR}/check.cmake")
set_tests_properties(${name} PROPERTIES LABELS compile_errors)
