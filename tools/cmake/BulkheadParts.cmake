# Optional parts: folders that are built when what they need is there. A library's folder reads:
#
#   bulkhead_need_package(prometheus-cpp CONFIG)
#   bulkhead_add_library(prometheus export.cpp labels.cpp)
#   target_link_libraries(bulkhead_prometheus PUBLIC prometheus-cpp::core)
#   bulkhead_install_library(prometheus
#     PACKAGES prometheus-cpp PKG_CONFIG prometheus-cpp-core DEBIAN prometheus-cpp-dev)
#
# A program's folder calls bulkhead_need_targets, bulkhead_add_program and bulkhead_install_program.

# Adds `folder` under the option BULKHEAD_<LAST PATH COMPONENT>, which is ON, OFF or AUTO.
function(bulkhead_optional_part folder default description)
  cmake_path(GET folder FILENAME part)
  string(TOUPPER "BULKHEAD_${part}" bulkhead_part_option)
  set(${bulkhead_part_option} ${default} CACHE STRING "Build ${description}: ON, OFF or AUTO")
  set_property(CACHE ${bulkhead_part_option} PROPERTY STRINGS AUTO ON OFF)
  if(${bulkhead_part_option})
    add_subdirectory(${folder})
  endif()
endfunction()

# Leaves the calling folder because `what` is missing: quietly under AUTO, with an error under ON.
macro(bulkhead_skip_part what)
  string(TOUPPER "${${bulkhead_part_option}}" bulkhead_part_choice)
  if(NOT bulkhead_part_choice STREQUAL "AUTO")
    message(FATAL_ERROR "${bulkhead_part_option} is ON, but ${what} is missing.")
  endif()
  message(STATUS "${bulkhead_part_option}: skipped, because ${what} is missing")
  return()
endmacro()

# As find_package, but skips the part if the package is missing.
macro(bulkhead_need_package package)
  find_package(${package} ${ARGN} QUIET)
  if(NOT ${package}_FOUND)
    bulkhead_skip_part("the package ${package}")
  endif()
endmacro()

# Skips the part unless these targets, of other parts, exist.
macro(bulkhead_need_targets)
  foreach(bulkhead_needed_target ${ARGN})
    if(NOT TARGET ${bulkhead_needed_target})
      bulkhead_skip_part("the target ${bulkhead_needed_target}")
    endif()
  endforeach()
endmacro()
