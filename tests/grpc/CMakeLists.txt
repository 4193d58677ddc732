if(NOT TARGET grpc_server)
  return()
endif()

bulkhead_add_test(grpc_tests SOURCES handlers_test.cpp server_test.cpp LIBRARIES grpc_service)
add_dependencies(grpc_tests grpc_server)

add_test(NAME GrpcProgram.EndsCleanlyOnSigterm
  COMMAND bash -c [[coproc { exec "$0" --listen 127.0.0.1:0; }; pid=$!
    read -r line <&"${COPROC[0]}" && kill $pid && wait $pid && test "${line% *}" = "listening on port"]]
    $<TARGET_FILE:grpc_server>)
set_tests_properties(GrpcProgram.EndsCleanlyOnSigterm PROPERTIES TIMEOUT 120 LABELS grpc)
