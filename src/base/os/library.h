// A shared library that is loaded when it is first needed, so that a program neither requires it nor pays for it.
#pragma once

#include <dlfcn.h>

namespace inspan::os {

class Library {
 public:
  explicit Library(const char* name) : handle_(::dlopen(name, RTLD_NOW | RTLD_LOCAL)) {}

  // Whether it has had every function that was asked for.
  bool is_whole() const { return is_whole_; }

  template <class Function>
  Function* find(const char* name) {
    void* found = handle_ == nullptr ? nullptr : ::dlsym(handle_, name);
    is_whole_ &= found != nullptr;
    return reinterpret_cast<Function*>(found);
  }

 private:
  void* handle_;
  bool is_whole_ = true;
};

}  // namespace inspan::os
