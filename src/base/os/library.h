// A shared library that is loaded with dlopen when it is first needed, so that a program neither requires it nor pays
// for loading it at start-up.
#pragma once

#include <dlfcn.h>

namespace inspan::os {

class Library {
 public:
  explicit Library(const char* name) : handle_(::dlopen(name, RTLD_NOW | RTLD_LOCAL)) {}

  // Returns whether every call of `find` so far has found its function.
  bool is_complete() const { return is_complete_; }

  template <class Function>
  Function* find(const char* name) {
    void* found = handle_ == nullptr ? nullptr : ::dlsym(handle_, name);
    is_complete_ &= found != nullptr;
    return reinterpret_cast<Function*>(found);
  }

 private:
  void* handle_;
  bool is_complete_ = true;
};

}  // namespace inspan::os
