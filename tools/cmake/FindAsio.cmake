# Standalone Asio, for this project's own programs, as the target Asio::asio.
find_path(Asio_INCLUDE_DIR asio/io_context.hpp)

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(Asio REQUIRED_VARS Asio_INCLUDE_DIR)

if(Asio_FOUND AND NOT TARGET Asio::asio)
  add_library(Asio::asio INTERFACE IMPORTED)
  target_include_directories(Asio::asio INTERFACE ${Asio_INCLUDE_DIR})
  # Asio 1.22 does not notice that Clang has standard coroutines.
  target_compile_definitions(Asio::asio INTERFACE ASIO_HAS_CO_AWAIT ASIO_HAS_STD_COROUTINE)
endif()
