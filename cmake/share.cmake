# libinspan-share.so, which is preloaded into other people's programs. It needs glibc 2.28 and no libstdc++.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(first_glibc GLIBC_2.2.5)
else()
  set(first_glibc GLIBC_2.17)
endif()

function(inspan_glibc_stub name number)
  set(versions ${CMAKE_CURRENT_BINARY_DIR}/stub_${name}.map)
  file(CONFIGURE OUTPUT ${versions} CONTENT "${first_glibc} { global: *; };\n")
  add_library(stub_${name} SHARED share/old_glibc/stub.cpp)
  target_compile_definitions(stub_${name} PRIVATE INSPAN_STUB_${name})
  target_compile_options(stub_${name} PRIVATE -fno-builtin)
  target_link_options(stub_${name} PRIVATE -nostdlib LINKER:--version-script=${versions} LINKER:-soname,lib${name}.so.${number})
  set_target_properties(stub_${name} PROPERTIES NO_SONAME ON)
endfunction()

# USES names the folders whose headers it may include. It links none of them.
function(inspan_share_library folder)
  inspan_glibc_stub(dl 2)
  inspan_glibc_stub(pthread 0)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(inspan-share MODULE ${sources})
  add_dependencies(inspan-share stub_dl stub_pthread)
  target_include_directories(inspan-share PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(inspan-share PRIVATE INSPAN_FIRST_GLIBC="${first_glibc}" BOOST_DISABLE_ASSERTS)
  target_compile_options(inspan-share PRIVATE
    -O2 -Wall -Wextra -Wshadow -Wno-missing-field-initializers -Werror
    -fno-exceptions -fno-rtti -fno-threadsafe-statics -fvisibility=hidden -ffunction-sections -fdata-sections)
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/exports.map)
  target_link_options(inspan-share PRIVATE
    -nodefaultlibs LINKER:--gc-sections LINKER:--no-undefined LINKER:-Bsymbolic LINKER:--strip-debug
    LINKER:--version-script=${exports})
  target_link_libraries(inspan-share PRIVATE
    inspan_hardening Boost::headers $<TARGET_FILE:stub_dl> $<TARGET_FILE:stub_pthread> c gcc)
  set_target_properties(inspan-share PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin LINK_DEPENDS ${exports})
  install(TARGETS inspan-share DESTINATION bin)
endfunction()
