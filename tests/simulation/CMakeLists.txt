file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(inspan-simulation ${sources})
target_link_libraries(inspan-simulation PRIVATE inspan_core_control inspan_protocol_agent_sync)
target_include_directories(inspan-simulation PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(inspan-simulation PRIVATE -O1 -Werror)
inspan_unity_build(inspan-simulation)
set_target_properties(inspan-simulation PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

add_test(NAME simulation COMMAND inspan-simulation --seed 1 --seeds 250 --steps 5000)

# The checker must notice when no job is ever frozen.
add_test(NAME simulation_without_leases COMMAND inspan-simulation --seed 1 --seeds 250 --steps 5000 --ignore-leases 1)
set_tests_properties(simulation_without_leases PROPERTIES PASS_REGULAR_EXPRESSION "violated: .* run at once")
