# `cpack` makes one .deb for each install component, so that nobody installs what they do not use.

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "bulkhead" CACHE STRING "The Maintainer field of the .deb packages")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS
  "${PROJECT_BINARY_DIR}/src" "${PROJECT_BINARY_DIR}/src/config"
  "${PROJECT_BINARY_DIR}/src/prometheus")

# Sets the name and dependencies of a component's package. `ARGN` are packages of this project.
function(bulkhead_debian_package component package section)
  get_property(depends GLOBAL PROPERTY bulkhead_debian_${component})
  list(TRANSFORM ARGN APPEND " (= ${PROJECT_VERSION})")
  list(APPEND depends ${ARGN})
  list(JOIN depends ", " depends)
  string(TOUPPER "CPACK_DEBIAN_${component}_PACKAGE" prefix)
  set(${prefix}_NAME ${package} PARENT_SCOPE)
  set(${prefix}_SECTION ${section} PARENT_SCOPE)
  set(${prefix}_DEPENDS "${depends}" PARENT_SCOPE)
endfunction()

bulkhead_debian_package(bulkhead libbulkhead-dev libdevel)
foreach(name prometheus config asio)
  bulkhead_debian_package(${name} libbulkhead-${name}-dev libdevel libbulkhead-dev)
endforeach()
if(BUILD_SHARED_LIBS)
  bulkhead_debian_package(tool bulkhead utils libbulkhead-config-dev)
else()
  bulkhead_debian_package(tool bulkhead utils)
endif()

include(CPack)
