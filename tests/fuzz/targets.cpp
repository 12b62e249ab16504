// libFuzzer's way in. INSPAN_FUZZ names the target.
#include "fuzz/targets.h"

#include <cstdint>
#include <map>
#include <string>

#include "base/os/system.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  if (inspan::os::variable("INSPAN_FUZZ") == "sftp") inspan::fuzz::prepare_sftp();
  return 0;
}

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace inspan::fuzz;
  static const auto kTarget = std::map<std::string, void (*)(std::string_view)>{
      {"configuration", configuration},
      {"imported", imported},
      {"table", table},
      {"pod", pod},
      {"words", words},
      {"http", http},
      {"frames", frames},
      {"sftp", sftp},
      {"from_agent", from_agent},
      {"from_server",
       from_server}}.at(inspan::os::variable("INSPAN_FUZZ").value_or(""));
  kTarget({reinterpret_cast<const char*>(data), size});
  return 0;
}
