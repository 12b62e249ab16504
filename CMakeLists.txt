cmake_minimum_required(VERSION 3.25)
project(inspan VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/sanitizers.cmake)
include(cmake/hardening.cmake)
include(cmake/dependencies.cmake)
include(cmake/targets.cmake)
include(cmake/share.cmake)
include(cmake/page.cmake)
include(cmake/kubelet.cmake)

add_subdirectory(src)
add_subdirectory(bench)
include(cmake/package.cmake)

include(CTest)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
