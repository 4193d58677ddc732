if(NOT TARGET bulkhead::asio)
  return()
endif()

set(sources delivery_test.cpp executor_test.cpp operation_test.cpp token_test.cpp
  ../completion_queue/stalled_sender.cpp)

find_package(Asio QUIET)
if(Asio_FOUND)
  bulkhead_add_test(asio_tests SOURCES ${sources} LIBRARIES bulkhead::asio Asio::asio)

  # Counts the compiler's errors, and those of them that are this library's own messages.
  add_test(NAME WrongCallables.EachGivesOneErrorThatSaysWhatWasExpected
    COMMAND sh -c [[LC_ALL=C "$@" 2>&1 |
                    awk '/error:/ { n++; ours += /bulkhead: / } END { print n, ours }']]
      sh "${CMAKE_CXX_COMPILER}" -std=c++20 -fsyntax-only "-I${PROJECT_SOURCE_DIR}/include"
      "-I${Asio_INCLUDE_DIR}" -x c++ "${CMAKE_CURRENT_SOURCE_DIR}/wrong_callables.txt")
  set_tests_properties(WrongCallables.EachGivesOneErrorThatSaysWhatWasExpected
    PROPERTIES PASS_REGULAR_EXPRESSION "^4 4\n" LABELS asio)
endif()

find_package(Boost 1.81 CONFIG QUIET)
if(Boost_FOUND)
  bulkhead_add_test(boost_asio_tests SOURCES ${sources} LIBRARIES bulkhead::asio Boost::headers)
  target_compile_definitions(boost_asio_tests PRIVATE BULKHEAD_BOOST_ASIO)
endif()
