// The sanitizers' settings. They are linked in, since the tests and the agent start programs with no variables to
// spare. Reports go to files, so that one from a daemon or a supervisor is seen too.

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
extern "C" const char* __asan_default_options() {
  return "log_path=" INSPAN_REPORTS ":log_exe_name=1:handle_abort=1:quarantine_size_mb=16";
}

extern "C" const char* __ubsan_default_options() {
  return "print_stacktrace=1";
}

extern "C" const char* __tsan_default_options() {
  return "log_path=" INSPAN_REPORTS ":log_exe_name=1:atexit_sleep_ms=0:die_after_fork=0";
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp,readability-identifier-naming)
