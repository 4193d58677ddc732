# A user's project. tests/packaging/run copies it out of the checkout and builds it in many ways.
cmake_minimum_required(VERSION 3.22)
project(consumer LANGUAGES CXX)

set(PROGRAMS "" CACHE STRING "Which of prometheus, config and asio to use beside the core")
set(REPOSITORY "" CACHE STRING "A git URL to fetch from, in place of an installed package")

if(REPOSITORY)
  include(FetchContent)
  FetchContent_Declare(bulkhead GIT_REPOSITORY "${REPOSITORY}" GIT_TAG main)
  FetchContent_MakeAvailable(bulkhead)
else()
  find_package(bulkhead 0.1 REQUIRED COMPONENTS ${PROGRAMS})
endif()

enable_testing()
add_compile_options(-Wall -Wextra -Werror)

foreach(target bulkhead ${PROGRAMS})
  add_executable(use_${target} use_${target}.cpp)
  target_link_libraries(use_${target} PRIVATE bulkhead::${target})
  add_test(NAME ${target} COMMAND use_${target})
endforeach()

add_library(plugin MODULE plugin.cpp)
target_link_libraries(plugin PRIVATE bulkhead::bulkhead)
set_target_properties(plugin PROPERTIES CXX_VISIBILITY_PRESET hidden)
# GCC's unique symbols would keep the plugin loaded, and so hide what the test looks for.
target_compile_options(plugin PRIVATE $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)

add_executable(plugin_host plugin_host.cpp)
target_compile_features(plugin_host PRIVATE cxx_std_20)
target_link_libraries(plugin_host PRIVATE ${CMAKE_DL_LIBS})
get_target_property(library_type bulkhead::bulkhead TYPE)
add_test(NAME plugin COMMAND plugin_host $<TARGET_FILE:plugin> ${library_type})
