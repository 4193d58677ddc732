if(NOT TARGET bulkhead::prometheus)
  return()
endif()

find_package(nlohmann_json CONFIG REQUIRED)
find_package(prometheus-cpp CONFIG REQUIRED)
bulkhead_add_test(prometheus_tests
  SOURCES export_test.cpp monitoring_test.cpp status_test.cpp
  LIBRARIES bulkhead::prometheus prometheus-cpp::pull nlohmann_json::nlohmann_json)
target_compile_definitions(prometheus_tests PRIVATE SOURCE_ROOT="${PROJECT_SOURCE_DIR}")
