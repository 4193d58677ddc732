# Compiles `source` with `compiler`, and compares its errors with those that the source's comments
# announce.

execute_process(
  COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C
          ${compiler} -std=c++20 -fsyntax-only -I${include} -x c++ ${source}
  ERROR_VARIABLE output)
file(READ ${source} text)

string(REGEX MATCHALL "// expect: [^\n]*" expected "${text}")
list(TRANSFORM expected REPLACE "^// expect: " "")
string(REPLACE ";" "," output "${output}")
string(REGEX MATCHALL ": error: [^\n]*" errors "${output}")

list(LENGTH expected count)
string(REGEX MATCHALL "\n" lines "${output}")
list(LENGTH lines length)
math(EXPR longest "${count} * 20")
if(length GREATER longest)
  message(FATAL_ERROR "${length} lines are too many for ${count} errors:\n${output}")
endif()

# Compilers report templates late, so the errors come in no fixed order.
foreach(words IN LISTS expected)
  set(matches "${errors}")
  list(FILTER matches INCLUDE REGEX "${words}")
  if(NOT matches)
    message(FATAL_ERROR "Too few errors say \"${words}\":\n${output}")
  endif()
  list(GET matches 0 match)
  list(FIND errors "${match}" index)
  list(REMOVE_AT errors ${index})
endforeach()
if(errors)
  message(FATAL_ERROR "Errors that no comment announces: ${errors}\n${output}")
endif()
