bulkhead_need_package(prometheus-cpp CONFIG)

bulkhead_add_library(prometheus export.cpp labels.cpp)
target_include_directories(bulkhead_prometheus PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(bulkhead_prometheus PUBLIC prometheus-cpp::core)
set_target_properties(bulkhead_prometheus PROPERTIES UNITY_BUILD ON)

bulkhead_install_library(prometheus
  PACKAGES prometheus-cpp PKG_CONFIG prometheus-cpp-core DEBIAN prometheus-cpp-dev)
