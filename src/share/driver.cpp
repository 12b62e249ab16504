#include "share/driver.h"

#include <dlfcn.h>

namespace inspan::share {

Dlsym* real_dlsym() {
  static constinit std::atomic<Dlsym*> found = nullptr;
  if (found == nullptr) found = reinterpret_cast<Dlsym*>(::dlvsym(RTLD_NEXT, "dlsym", INSPAN_FIRST_GLIBC));
  return found;
}

void* RealSymbol::find() {
  // The handle is never closed, so the address stays valid.
  void* const library = ::dlopen(name != nullptr ? "libcuda.so.1" : "libnvidia-ml.so.1", RTLD_LAZY | RTLD_NOLOAD);
  found = library != nullptr ? real_dlsym()(library, symbol) : nullptr;
  if (found == nullptr) ::dlerror();  // This clears an error that the program must not see.
  return found;
}

}  // namespace inspan::share
