// Stubs of libdl and libpthread. Before glibc 2.34 these functions were in those two libraries, and its loader insists
// on finding each where the linker did. So the share library is linked against the stubs, as if it were built with such
// a glibc. The stubs are not installed.
extern "C" {
#ifdef INSPAN_STUB_dl
void dladdr() {}
void dlerror() {}
void dlopen() {}
void dlvsym() {}
#else
void pthread_create() {}
void pthread_detach() {}
void pthread_sigmask() {}
#endif
}
