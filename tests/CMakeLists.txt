find_package(GTest REQUIRED)
include(GoogleTest)

# Each folder calls bulkhead_add_test. One that tests an optional part returns at once if that
# part's target does not exist.
file(GLOB suites CONFIGURE_DEPENDS "${CMAKE_CURRENT_SOURCE_DIR}/*/CMakeLists.txt")
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory("${folder}")
endforeach()
