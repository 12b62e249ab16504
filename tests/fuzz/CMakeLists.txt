# Only the `address` preset has libFuzzer. The others know the sources for the sake of the linter.
add_executable(inspan-fuzz EXCLUDE_FROM_ALL agent_link.cpp files.cpp sftp.cpp targets.cpp wires.cpp)
target_link_libraries(inspan-fuzz PRIVATE inspan_server inspan_config_import inspan_simulate inspan_kube)
target_include_directories(inspan-fuzz PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_options(inspan-fuzz PRIVATE -fsanitize=fuzzer LINKER:--gc-sections LINKER:--as-needed)
