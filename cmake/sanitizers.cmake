# What the presets `address` and `thread` add. They are for ./dev sanitize and ./dev fuzz, and need clang.
set(INSPAN_SANITIZERS "" CACHE STRING "What to pass to -fsanitize")

add_library(sanitizer_options OBJECT EXCLUDE_FROM_ALL tests/sanitizers/options.cpp)
target_compile_definitions(sanitizer_options PRIVATE INSPAN_REPORTS="${PROJECT_BINARY_DIR}/reports/report")

if(INSPAN_SANITIZERS)
  add_compile_options(-fsanitize=${INSPAN_SANITIZERS} -fno-sanitize-recover=all -w)
  add_link_options(-fsanitize=${INSPAN_SANITIZERS})
endif()
