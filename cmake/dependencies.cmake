# Third-party libraries, all from the distribution. Archives are linked so that the programs need only glibc.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.81 CONFIG REQUIRED COMPONENTS json url)
find_package(Threads REQUIRED)
find_package(libssh 0.10 CONFIG REQUIRED)  # shared, and only in inspan-sshd

function(inspan_archive name)
  add_library(archive::${name} STATIC IMPORTED GLOBAL)
  find_library(ARCHIVE_${name} lib${name}.a REQUIRED)
  set_target_properties(archive::${name} PROPERTIES IMPORTED_LOCATION ${ARCHIVE_${name}} INTERFACE_LINK_LIBRARIES "${ARGN}")
endfunction()

inspan_archive(z)
inspan_archive(elf archive::z)
inspan_archive(bpf archive::elf)
inspan_archive(crypto)
inspan_archive(csv)
inspan_archive(ssl archive::crypto)
inspan_archive(minizip archive::z)
inspan_archive(nettle)
inspan_archive(nghttp2)
inspan_archive(pugixml)
inspan_archive(sqlite3)
inspan_archive(SQLiteCpp archive::sqlite3)
inspan_archive(yaml-cpp)

# Debian ships fmt as a shared library only, so its out-of-line half is compiled once here.
add_library(fmt_static STATIC ${CMAKE_CURRENT_LIST_DIR}/fmt_static.cpp)
target_compile_options(fmt_static PRIVATE -ffunction-sections -fdata-sections)
target_link_libraries(fmt_static PRIVATE inspan_hardening)
