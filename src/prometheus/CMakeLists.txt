bulkhead_need_package(prometheus-cpp CONFIG)
bulkhead_need_package(nlohmann_json 3.9 CONFIG)

bulkhead_add_library(prometheus export.cpp labels.cpp status.cpp)
target_include_directories(bulkhead_prometheus PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(bulkhead_prometheus PUBLIC prometheus-cpp::core)
# It is only headers, so programs that link to the installed library do not need it.
target_link_libraries(bulkhead_prometheus PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)
set_target_properties(bulkhead_prometheus PROPERTIES UNITY_BUILD ON)

bulkhead_install_library(prometheus
  PACKAGES prometheus-cpp PKG_CONFIG prometheus-cpp-core DEBIAN prometheus-cpp-dev)
