#include "agent/supervisor/activity_meter.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <ctime>
#include <thread>

#include <gtest/gtest.h>

namespace inspan::supervisor {
namespace {

// Returns what the meter makes of a process that does `step` for ever, over a tenth of a second of its processor time.
JobActivity activity_of_loop(void (*step)()) {
  const pid_t pid = ::fork();
  if (pid == 0) {
    while (true) step();
  }
  clockid_t clock{};
  EXPECT_EQ(::clock_getcpuclockid(pid, &clock), 0);
  ActivityMeter meter;
  JobActivity activity;
  const auto used = [&] {
    timespec time{};
    ::clock_gettime(clock, &time);
    return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
  };
  for (int sample = 0; sample < 2; ++sample) {
    for (const auto until = used() + std::chrono::milliseconds(100); used() < until;)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    ::kill(pid, SIGSTOP);
    ::waitpid(pid, nullptr, WUNTRACED);
    activity = meter.sample({{.pid = pid, .state = 'R'}}, {attempt::Role::program}, Bytes());
    ::kill(pid, SIGCONT);
  }
  ::kill(pid, SIGKILL);
  ::waitpid(pid, nullptr, 0);
  return activity;
}

TEST(ActivityMeters, TellARankThatSpinsFromOneThatCopies) {
  EXPECT_FALSE(activity_of_loop([] { ::getppid(); }).computes);
  EXPECT_TRUE(activity_of_loop([] {
                constexpr std::size_t kSize = 4096;
                auto* page = static_cast<char*>(::mmap(nullptr, kSize, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
                *page = 1;
                ::munmap(page, kSize);
              }).computes);
}

}  // namespace
}  // namespace inspan::supervisor
