#include "base/os/program.h"

#include <gtest/gtest.h>

#include "base/os/scoped_process.h"

namespace inspan::os {
namespace {

Result<ProgramResult> run_script(const std::string& script) {
  return run_program({"sh", "-c", script}, "", std::chrono::minutes(1), {});
}

TEST(Programs, OutputIsWholeUpToTheLimitAndAnErrorBeyondIt) {
  const std::int64_t limit = (kMegabyte * 8).value;
  EXPECT_EQ(std::ssize(run_script(fmt::format("head -c {} /dev/zero", limit)).value().output), limit);
  const Result<ProgramResult> beyond = run_script(fmt::format("head -c {} /dev/zero", limit + 1));
  ASSERT_FALSE(beyond.has_value());
  EXPECT_EQ(beyond.error().message, "the output of sh is larger than the limit of 8MB");
}

TEST(Programs, TheErrorTextIsTheLastLineHoweverMuchCameBeforeIt) {
  const ProgramResult ran = run_script("seq 400000 >&2; echo 'no capacity' >&2; exit 3").value();
  EXPECT_EQ(ran.code, 3);
  EXPECT_EQ(ran.error_text, "no capacity");
}

}  // namespace
}  // namespace inspan::os

// `run_program` starts this executable again as its watchdog.
int main(int argc, char** argv) {
  inspan::os::serve_if_watchdog(argc, argv);
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
