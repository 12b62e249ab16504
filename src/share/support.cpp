// Definitions of the few functions that the headers of libstdc++ and Boost call. None of them is exported.
#include "share/support.h"

void* operator new(std::size_t size) {
  void* const memory = std::malloc(size);
  if (memory == nullptr) std::abort();
  return memory;
}

void operator delete(void* memory) noexcept {
  std::free(memory);
}

void operator delete(void* memory, std::size_t /*size*/) noexcept {
  std::free(memory);
}

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-std-namespace-modification)
namespace std {
void __throw_bad_alloc() {
  abort();
}
void __throw_bad_array_new_length() {
  abort();
}
void __throw_length_error(const char* /*what*/) {
  abort();
}
}  // namespace std
// NOLINTEND(bugprone-reserved-identifier,bugprone-std-namespace-modification)
