add_executable(describe-fields describe_fields.cpp)
target_link_libraries(describe-fields PRIVATE inspan_base_json)
target_compile_options(describe-fields PRIVATE -O0 -g0)

# The tests compile the clock themselves. It has a target so that clang-tidy knows its flags.
add_library(test_clock OBJECT clock.cpp)
target_link_libraries(test_clock PRIVATE inspan_options)
