bulkhead_need_package(tomlplusplus 3.3 CONFIG)

bulkhead_add_library(config error.cpp options_format.cpp reader.cpp source_text.cpp units.cpp)
target_include_directories(bulkhead_config PRIVATE "${PROJECT_SOURCE_DIR}/src")
target_link_libraries(bulkhead_config PRIVATE tomlplusplus::tomlplusplus)
set_target_properties(bulkhead_config PROPERTIES UNITY_BUILD ON)

bulkhead_install_library(config
  PACKAGES tomlplusplus PKG_CONFIG tomlplusplus DEBIAN libtomlplusplus-dev)
