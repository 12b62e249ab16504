// A replacement for arc4random. libstdc++'s archive refers to that function, which glibc has only from 2.36. With this
// definition the programs also run on glibc 2.35.
#include <sys/random.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstdlib>

extern "C" std::uint32_t arc4random() noexcept {
  std::uint32_t value = 0;
  if (TEMP_FAILURE_RETRY(::getrandom(&value, sizeof value, 0)) != sizeof value) std::abort();
  return value;
}
