# How a folder becomes a library or a program.

add_library(inspan_options INTERFACE)
target_include_directories(inspan_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(inspan_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  -Wno-restrict -Wno-maybe-uninitialized  # g++ 12 raises these falsely inside std::string and std::optional
  -ffunction-sections -fdata-sections -fstack-protector-strong)
target_compile_definitions(inspan_options INTERFACE INSPAN_VERSION="${PROJECT_VERSION}" _GLIBCXX_ASSERTIONS)
target_link_libraries(inspan_options INTERFACE inspan_hardening fmt_static Boost::headers Threads::Threads)

if(INSPAN_SANITIZERS)
  target_link_libraries(inspan_options INTERFACE sanitizer_options $<TARGET_OBJECTS:sanitizer_options>)
endif()

# Most of a source's time goes into the headers and templates that its neighbours have too. So a few sources of one
# folder are compiled together, as a unity build, and their file-local names must differ. The linter turns this off,
# and so also checks that each source compiles alone.
option(INSPAN_UNITY_BUILD "Compile several sources of a folder together" ON)
set(sources_per_unit 6)

function(inspan_unity_build target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${INSPAN_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source OUTPUT_VARIABLE path)
    cmake_path(GET path PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(MAKE_C_IDENTIFIER ${folder} folder)
    # A source that instantiates JSON codecs must not share a unit with sources that only use them.
    file(STRINGS ${path} codec_includes REGEX "^#include .base/json/codec_impl")
    if(codec_includes)
      string(APPEND folder _codecs)
    endif()
    math(EXPR unit "(${count_in_${folder}} + 0) / ${sources_per_unit}")
    math(EXPR count_in_${folder} "${count_in_${folder}} + 1")
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder}_${unit})
  endforeach()
endfunction()

# Declares the library of `folder`. USES lists the other libraries that it may include from, and tests/e2e/test_build.py
# holds it to that. LINKS lists third-party libraries. inspan_assign_sources gives it its sources.
function(inspan_library folder)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  string(REPLACE "/" "_" target "inspan_${folder}")
  add_library(${target} STATIC)
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  if(NOT folder MATCHES "^base/(types|text)$")
    list(APPEND ARG_USES base/text)
  endif()
  list(TRANSFORM ARG_USES REPLACE "/" "_")
  list(TRANSFORM ARG_USES PREPEND "inspan_")
  target_link_libraries(${target} PUBLIC inspan_options ${ARG_USES} ${ARG_LINKS})
  target_compile_options(${target} PRIVATE -Werror)
  set_property(DIRECTORY APPEND PROPERTY inspan_libraries ${target})
endfunction()

# Adds each source but a main.cpp to the library of the nearest folder above it that has one.
function(inspan_assign_sources)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *.cpp *.h)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    while(NOT folder STREQUAL "")
      string(REPLACE "/" "_" target "inspan_${folder}")
      if(TARGET ${target})
        target_sources(${target} PRIVATE ${source})
        break()
      endif()
      cmake_path(GET folder PARENT_PATH folder)
    endwhile()
  endforeach()
  get_directory_property(libraries inspan_libraries)
  foreach(library ${libraries})
    inspan_unity_build(${library})
  endforeach()
endfunction()

# Declares a program in build/bin from the main.cpp of `folder`. This form is for one that uses shared C++ libraries.
function(inspan_shared_program name folder)
  string(REPLACE "/" "_" library "inspan_${folder}")
  add_executable(${name} ${folder}/main.cpp)
  target_link_libraries(${name} PRIVATE ${library})
  target_compile_options(${name} PRIVATE -Werror)
  target_link_options(${name} PRIVATE LINKER:--gc-sections LINKER:--as-needed
    $<IF:$<BOOL:$<TARGET_PROPERTY:INSPAN_IS_STATIC>>,-static-pie,-pie>)
  if(NOT INSPAN_SANITIZERS)
    target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  endif()
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

# Declares a program that needs no library but glibc, and installs it.
function(inspan_program name folder)
  inspan_shared_program(${name} ${folder})
  if(NOT INSPAN_SANITIZERS)
    target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc LINKER:--undefined=arc4random)
  endif()
  install(TARGETS ${name})
endfunction()

# Declares a program that needs no library at all, so that it runs in any container image, and installs it. It must not
# get -static-libstdc++, because with that flag g++ links a static PIE against the shared glibc.
function(inspan_static_program name folder)
  inspan_shared_program(${name} ${folder})
  set_target_properties(${name} PROPERTIES INSPAN_IS_STATIC ON)
  target_link_options(${name} PRIVATE LINKER:--undefined=arc4random LINKER:--strip-debug)
  install(TARGETS ${name})
endfunction()
