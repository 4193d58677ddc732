if(NOT TARGET bulkhead::asio)
  return()
endif()

find_package(Asio QUIET)
if(Asio_FOUND)
  bulkhead_add_test(asio_tests SOURCES asio_test.cpp LIBRARIES bulkhead::asio Asio::asio)
endif()

find_package(Boost 1.81 CONFIG QUIET)
if(Boost_FOUND)
  bulkhead_add_test(boost_asio_tests SOURCES asio_test.cpp LIBRARIES bulkhead::asio Boost::headers)
  target_compile_definitions(boost_asio_tests PRIVATE BULKHEAD_BOOST_ASIO)
endif()
