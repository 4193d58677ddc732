bulkhead_need_package(CLI11)
bulkhead_need_package(Protobuf)
bulkhead_need_package(gRPC CONFIG)

set(generated accounts.pb.cc accounts.grpc.pb.cc accounts.pb.h accounts.grpc.pb.h)
add_custom_command(OUTPUT ${generated}
  COMMAND protobuf::protoc "--proto_path=${CMAKE_CURRENT_SOURCE_DIR}" --cpp_out=. --grpc_out=.
    --plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin> accounts.proto
  DEPENDS accounts.proto
  VERBATIM)
# clang-tidy needs the headers, and nothing compiled.
add_custom_target(grpc_generated DEPENDS ${generated})

# Generated code is not ours to lint: it is in no unity file, and its headers are system headers.
add_library(grpc_stubs STATIC ${generated})
add_dependencies(grpc_stubs grpc_generated)
set_target_properties(grpc_stubs PROPERTIES UNITY_BUILD OFF)
target_compile_features(grpc_stubs PUBLIC cxx_std_20)
target_include_directories(grpc_stubs SYSTEM PUBLIC "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(grpc_stubs PUBLIC gRPC::grpc++ protobuf::libprotobuf)

# Everything but main.cpp, so that the tests can link to it.
add_library(grpc_service STATIC handlers.cpp server.cpp)
set_target_properties(grpc_service PROPERTIES UNITY_BUILD ON)
target_include_directories(grpc_service PUBLIC .)
target_link_libraries(grpc_service PUBLIC bulkhead::bulkhead grpc_stubs)

bulkhead_add_program(grpc_server SOURCES main.cpp LIBRARIES grpc_service CLI11::CLI11)
