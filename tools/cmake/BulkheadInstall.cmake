# Install rules. Each library is an install component, and so a .deb, of its own, and so is the tool.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(bulkhead_package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/bulkhead")

# bulkhead_install_library(<name>
#   [PACKAGES <package>...]       what find_package(bulkhead) must find for it
#   [PKG_CONFIG <module>...]      the same, for pkg-config
#   [DEBIAN <dependency>...])     the same, for its .deb
function(bulkhead_install_library name)
  if(NOT BULKHEAD_INSTALL)
    return()
  endif()
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "PACKAGES;PKG_CONFIG;DEBIAN")
  bulkhead_library_target(target ${name})
  bulkhead_hides_dependencies(hidden ${target})
  if(hidden)
    unset(arg_PACKAGES)
    unset(arg_PKG_CONFIG)
    unset(arg_DEBIAN)
  endif()

  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS ${target} EXPORT ${name} COMPONENT ${name})
  bulkhead_install_headers(${name})
  bulkhead_install_cmake_files(${name} ${arg_PACKAGES})
  bulkhead_install_pkg_config(${name} ${target} ${arg_PKG_CONFIG})
  set_property(GLOBAL PROPERTY bulkhead_debian_${name} ${arg_DEBIAN})
endfunction()

# bulkhead_install_program(<target>)
function(bulkhead_install_program target)
  if(NOT BULKHEAD_INSTALL)
    return()
  endif()
  if(BUILD_SHARED_LIBS)
    file(RELATIVE_PATH libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
    set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN/${libraries}")
  endif()
  install(TARGETS ${target} COMPONENT tool)
endfunction()

# True for a shared library whose users need none of the packages that it was built with.
function(bulkhead_hides_dependencies result target)
  get_target_property(type ${target} TYPE)
  get_property(exposed TARGET ${target} PROPERTY INTERFACE_LINK_LIBRARIES)
  list(REMOVE_ITEM exposed bulkhead::bulkhead Threads::Threads)
  if(type STREQUAL "SHARED_LIBRARY" AND NOT exposed)
    set(${result} TRUE PARENT_SCOPE)
  else()
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

# An optional library owns <name>.hpp and <name>_*.hpp, and prometheus also owns status.hpp. The
# core owns the rest.
function(bulkhead_install_headers name)
  if(name STREQUAL "bulkhead")
    set(choice REGEX "/(asio|config|prometheus|status)(_[^/]*)?\\.hpp$" EXCLUDE)
  elseif(name STREQUAL "prometheus")
    set(choice FILES_MATCHING REGEX "/(prometheus|status)(_[^/]*)?\\.hpp$")
  else()
    set(choice FILES_MATCHING REGEX "/${name}(_[^/]*)?\\.hpp$")
  endif()
  install(DIRECTORY "${PROJECT_SOURCE_DIR}/include/bulkhead" TYPE INCLUDE
    COMPONENT ${name} ${choice})
endfunction()

function(bulkhead_install_cmake_files name)
  install(EXPORT ${name} NAMESPACE bulkhead:: FILE ${name}-targets.cmake
    DESTINATION "${bulkhead_package_dir}" COMPONENT ${name})
  set(files "${CMAKE_CURRENT_BINARY_DIR}/${name}-needs.cmake")
  file(CONFIGURE OUTPUT "${files}" CONTENT "set(_bulkhead_needs ${ARGN})\n")

  if(name STREQUAL "bulkhead")
    set(version "${CMAKE_CURRENT_BINARY_DIR}/bulkhead-config-version.cmake")
    write_basic_package_version_file("${version}" COMPATIBILITY SameMajorVersion)
    list(APPEND files "${version}" "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/bulkhead-config.cmake")
  endif()
  install(FILES ${files} DESTINATION "${bulkhead_package_dir}" COMPONENT ${name})
endfunction()

# Paths are relative to the .pc file, so that the install can be moved.
function(bulkhead_install_pkg_config name target)
  string(REPLACE "_" "-" module ${target})
  set(requires ${ARGN})
  if(NOT name STREQUAL "bulkhead")
    list(PREPEND requires "bulkhead = ${PROJECT_VERSION}")
  endif()
  list(JOIN requires ", " requires)

  get_target_property(type ${target} TYPE)
  set(libs "")
  if(NOT type STREQUAL "INTERFACE_LIBRARY")
    set(libs "-L\${libdir} -l${target} -pthread")
  endif()
  if(type STREQUAL "STATIC_LIBRARY" AND name STREQUAL "bulkhead")
    string(APPEND libs " -Wl,-z,nodelete")
  endif()
  file(RELATIVE_PATH includedir "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")

  configure_file("${CMAKE_CURRENT_FUNCTION_LIST_DIR}/bulkhead.pc.in" ${module}.pc @ONLY)
  install(FILES "${CMAKE_CURRENT_BINARY_DIR}/${module}.pc"
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig" COMPONENT ${name})
endfunction()
