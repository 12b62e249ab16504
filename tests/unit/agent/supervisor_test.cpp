// A supervisor changes its process for good, so each test runs it in a child, as a death test.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <thread>

#include "agent/supervisor/namespaces.h"
#include "agent/supervisor/supervise.h"
#include "base/os/process.h"
#include "unit/scratch.h"

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;
using SupervisorDeathTest = InScratchFolder;

void require(bool holds, const char* what) {
  if (holds) return;
  std::perror(what);
  ::_exit(1);
}

void start_leased_job(const attempt::Folder& folder) {
  StatusWriter status_writer(folder);
  const ExitStatus ending =
      supervise(folder, {.work_folder = folder.path + "/work", .leased = true}, {.argv = {"true"}}, status_writer);
  require(ending.kind == ExitKind::start_failed, "the start fails");
  require(ending.detail.find(folder.lease()) != std::string::npos, "the error names the FIFO");
  require(ending.culprit == Culprit::node, "the node is the culprit");
  ::_exit(0);
}

TEST_F(SupervisorDeathTest, ALeaseFifoThatCannotBeOpenedIsTheNodesFault) {
  const attempt::Folder attempt_folder{folder};
  ASSERT_TRUE(os::make_folder(attempt_folder.lease()));
  EXPECT_EXIT(start_leased_job(attempt_folder), testing::ExitedWithCode(0), "");
}

bool enter_private_mount_namespace() {
  return ::unshare(CLONE_NEWNS) == 0 && ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
}

bool may_mount() {
  const pid_t child = ::fork();
  if (child == 0) ::_exit(enter_private_mount_namespace() ? 0 : 1);
  return ::geteuid() == 0 && os::wait_for(child) == 0;
}

// Calls `action` while this process cannot fork. The limit on processes does not bind root, so the process changes its
// account for that time.
void without_forks(const std::function<void()>& action) {
  constexpr uid_t kNobody = 65534;
  const rlimit none{};
  require(::setrlimit(RLIMIT_NPROC, &none) == 0 && ::setresuid(kNobody, kNobody, 0) == 0, "lower the limit");
  const pid_t child = ::fork();
  if (child == 0) ::_exit(0);
  require(child < 0, "a fork fails");
  action();
  require(::setresuid(0, 0, 0) == 0, "become root again");
}

void mount_while_forks_fail(const std::string& point) {
  const auto own_namespace = [] { return os::open_file("/proc/self/ns/mnt", O_RDONLY).value(); };
  require(enter_private_mount_namespace(), "make the node's namespace");
  const os::Fd node = own_namespace();
  Namespaces namespaces;
  namespaces.enter(kMegabyte);
  const os::Fd job = own_namespace();
  // The supervisor looks at the node's mounts at most twice a second.
  const auto follow = [&] {
    std::this_thread::sleep_for(500ms);
    namespaces.follow_node_mounts();
    ::wait(nullptr);
  };
  follow();

  const std::string file = point + "/file";
  require(::setns(node.get(), CLONE_NEWNS) == 0 && ::mount("late", point.c_str(), "tmpfs", 0, nullptr) == 0 &&
              os::replace_file(file, "") && ::setns(job.get(), CLONE_NEWNS) == 0,
          "mount on the node");
  without_forks(follow);
  require(!os::exists(file), "the job does not see the mount yet");
  follow();
  require(os::exists(file), "the job sees the mount");
  ::_exit(0);
}

TEST_F(SupervisorDeathTest, AMountThatCameWhileTheNodeWasOutOfProcessesStillReachesTheJob) {
  if (!may_mount()) GTEST_SKIP() << "The test needs root, with the right to mount.";
  EXPECT_EXIT(mount_while_forks_fail(folder), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace inspan::supervisor
