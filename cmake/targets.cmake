# How a folder becomes a library or a program.

add_library(inspan_options INTERFACE)
target_include_directories(inspan_options INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(inspan_options INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers
  -Wno-restrict -Wno-maybe-uninitialized  # g++ 12 raises these falsely inside std::string and std::optional
  -ffunction-sections -fdata-sections -fstack-protector-strong)
target_compile_definitions(inspan_options INTERFACE INSPAN_VERSION="${PROJECT_VERSION}" _GLIBCXX_ASSERTIONS)
target_link_libraries(inspan_options INTERFACE fmt_static Boost::headers Threads::Threads)

if(INSPAN_SANITIZERS)
  target_link_libraries(inspan_options INTERFACE sanitizer_options $<TARGET_OBJECTS:sanitizer_options>)
endif()

# Every source of `folder` but main.cpp. USES lists the other folders that it may include from (tests/e2e/test_build.py
# holds it to that); LINKS lists third-party libraries.
function(inspan_library folder)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  string(REPLACE "/" "_" target "inspan_${folder}")
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/*.h)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${target} STATIC ${sources})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
  list(TRANSFORM ARG_USES REPLACE "/" "_")
  list(TRANSFORM ARG_USES PREPEND "inspan_")
  target_link_libraries(${target} PUBLIC inspan_options ${ARG_USES} ${ARG_LINKS})
  target_compile_options(${target} PRIVATE -Werror)
  if(INSPAN_SANITIZERS AND folder STREQUAL "model")
    target_precompile_headers(${target} PRIVATE ${PROJECT_SOURCE_DIR}/tests/sanitizers/common.h)
  elseif(INSPAN_SANITIZERS)
    target_precompile_headers(${target} REUSE_FROM inspan_model)
  endif()
endfunction()

# A program in build/bin from the main.cpp of `folder`, for one that uses shared C++ libraries.
function(inspan_shared_program name folder)
  string(REPLACE "/" "_" library "inspan_${folder}")
  add_executable(${name} ${folder}/main.cpp)
  target_link_libraries(${name} PRIVATE ${library})
  target_compile_options(${name} PRIVATE -Werror)
  target_link_options(${name} PRIVATE LINKER:--gc-sections LINKER:--as-needed)
  if(NOT INSPAN_SANITIZERS)
    target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  endif()
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

# One that needs no library but glibc, and is installed.
function(inspan_program name folder)
  inspan_shared_program(${name} ${folder})
  if(NOT INSPAN_SANITIZERS)
    target_link_options(${name} PRIVATE -static-libstdc++ -static-libgcc LINKER:--undefined=arc4random)
  endif()
  install(TARGETS ${name})
endfunction()

# One that needs no library at all, so that it runs in any container image.
function(inspan_static_program name folder)
  inspan_program(${name} ${folder})
  target_link_options(${name} PRIVATE -static LINKER:--strip-debug)
endfunction()
