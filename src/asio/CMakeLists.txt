# It brings no Asio with it: the program chooses between standalone Asio and Boost's, and finds it.
bulkhead_add_library(asio)
bulkhead_install_library(asio)
