# What is installed beside the programs, and the packages of it all.

set(made ${PROJECT_BINARY_DIR}/manual)
add_custom_command(OUTPUT ${made}/inspan.fish DEPENDS inspan COMMENT "Writing man pages and completions"
  COMMAND rm -rf ${made}
  COMMAND inspan __manual ${made}/man1
  COMMAND inspan completion bash > ${made}/inspan
  COMMAND inspan completion zsh > ${made}/_inspan
  COMMAND inspan completion fish > ${made}/inspan.fish)
add_custom_target(manual ALL DEPENDS ${made}/inspan.fish)

install(DIRECTORY ${made}/man1 DESTINATION share/man)
install(FILES ${made}/inspan DESTINATION share/bash-completion/completions)
install(FILES ${made}/_inspan DESTINATION share/zsh/vendor-completions)
install(FILES ${made}/inspan.fish DESTINATION share/fish/vendor_completions.d)
install(DIRECTORY deploy/systemd/ DESTINATION lib/systemd/system)
install(DIRECTORY docs examples DESTINATION share/doc/inspan PATTERN __pycache__ EXCLUDE)
install(FILES README.md DESTINATION share/doc/inspan)

set(CPACK_GENERATOR DEB TGZ)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/dist)
set(CPACK_PACKAGE_FILE_NAME inspan-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "GPU cluster orchestrator")
set(CPACK_PACKAGE_DESCRIPTION "Runs jobs on a cluster's GPUs, and shows what each requested, was granted and used.")
set(CPACK_PACKAGE_CONTACT "The inspan project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION admin)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# Loaded or run only when they are needed.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "ca-certificates, git, libcurl4, libpq5, openssh-client")
include(CPack)
