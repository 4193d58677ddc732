# Install rules. Each library or program is an install component of its own.

include(GNUInstallDirs)

# bulkhead_install_library(<name>
#   [PACKAGES <package>...]       what find_package(bulkhead) must find for it
#   [PKG_CONFIG <module>...]      the same, for pkg-config
#   [DEBIAN <dependency>...])     the same, for its .deb
function(bulkhead_install_library name)
  if(NOT BULKHEAD_INSTALL)
    return()
  endif()
  bulkhead_library_target(target ${name})
  install(TARGETS ${target} EXPORT ${name} COMPONENT ${name})
  install(EXPORT ${name} NAMESPACE bulkhead:: FILE ${name}-targets.cmake
    DESTINATION "${CMAKE_INSTALL_LIBDIR}/cmake/bulkhead" COMPONENT ${name})
endfunction()

# bulkhead_install_program(<target>)
function(bulkhead_install_program target)
  if(BULKHEAD_INSTALL)
    install(TARGETS ${target} COMPONENT tool)
  endif()
endfunction()
