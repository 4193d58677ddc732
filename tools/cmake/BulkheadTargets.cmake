# The three kinds of target, and the settings that they share.

set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/bin")
endif()
if(BULKHEAD_STRICT)
  add_compile_options(-Wall -Wextra -Werror)
endif()

# bulkhead_add_library(<name> [<source>...])
#
# Makes the target bulkhead_<name>, known to users as bulkhead::<name>, and header-only if it has
# no sources. The core's name is `bulkhead`, with no prefix; every other library links to it.
function(bulkhead_add_library name)
  bulkhead_library_target(target ${name})
  if(ARGN)
    set(scope PUBLIC)
    add_library(${target} ${ARGN})
    set_target_properties(${target} PROPERTIES
      VERSION ${PROJECT_VERSION}
      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
    target_link_options(${target} PRIVATE
      "LINKER:--version-script=${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map")
  else()
    set(scope INTERFACE)
    add_library(${target} INTERFACE)
  endif()
  add_library(bulkhead::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  if(NOT name STREQUAL "bulkhead")
    target_link_libraries(${target} ${scope} bulkhead::bulkhead)
    if(NOT PROJECT_IS_TOP_LEVEL AND NOT BULKHEAD_INSTALL)
      set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)
    endif()
  endif()
endfunction()

function(bulkhead_library_target result name)
  if(name STREQUAL "bulkhead")
    set(${result} bulkhead PARENT_SCOPE)
  else()
    set(${result} bulkhead_${name} PARENT_SCOPE)
  endif()
endfunction()

# bulkhead_add_program(<target> SOURCES <file>... [LIBRARIES <target>...])
#
# Makes bin/<target> in the build folder, linked to the core, as a unity build.
function(bulkhead_add_program target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  add_executable(${target} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE bulkhead::bulkhead ${arg_LIBRARIES})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON)
endfunction()

# bulkhead_add_test(<target> SOURCES <file>... [LIBRARIES <target>...] [TIMEOUT <seconds>])
#
# Makes a GoogleTest program that can include "support/...". Each of its tests is a CTest test,
# labelled with the name of the calling folder. The timeout only catches hangs.
function(bulkhead_add_test target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "TIMEOUT" "SOURCES;LIBRARIES")
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT 120)
  endif()
  bulkhead_add_program(${target} SOURCES ${arg_SOURCES} LIBRARIES ${arg_LIBRARIES} GTest::gtest_main)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/tests")
  # Some tests replace malloc, which Clang would otherwise hide from the standard library.
  set_target_properties(${target} PROPERTIES CXX_VISIBILITY_PRESET default)
  cmake_path(GET CMAKE_CURRENT_SOURCE_DIR FILENAME folder)
  gtest_discover_tests(${target}
    DISCOVERY_MODE PRE_TEST
    DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT ${arg_TIMEOUT} LABELS ${folder})
endfunction()
