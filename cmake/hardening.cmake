# The hardening flags of everything that is shipped. tests/e2e/test_build.py checks the programs for them.
add_library(inspan_hardening INTERFACE)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(branch_protection -fcf-protection)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(branch_protection -mbranch-protection=standard)
endif()

# The share library is compiled with -fPIC, which -fPIE would override.
set(position_independence $<$<NOT:$<STREQUAL:$<TARGET_PROPERTY:TYPE>,MODULE_LIBRARY>>:-fPIE>)

# These flags are for the optimised build only, because _FORTIFY_SOURCE needs the optimiser and hides calls from the
# sanitizers. Some compilers define that macro themselves, so it is undefined first.
foreach(flag -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2 -fstack-protector-strong -fstack-clash-protection
    ${branch_protection} ${position_independence})
  target_compile_options(inspan_hardening INTERFACE $<$<CONFIG:Release>:${flag}>)
endforeach()

# The first two options give full RELRO: all symbols are bound at the start, and their table is then made read-only.
target_link_options(inspan_hardening INTERFACE LINKER:-z,relro LINKER:-z,now LINKER:-z,noexecstack)
