// Fuzzes the SFTP server, whose requests create, change and remove files by any path. Each input is therefore served by
// a thread whose root directory is a new, empty tmpfs. The other threads keep the real root, so that libFuzzer can save
// its corpus. If any step of this confinement fails, the fuzzer aborts before it serves the input.
#include "protocol/session/sftp.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <array>
#include <thread>

#include "base/os/file.h"
#include "base/os/process.h"
#include "fuzz/targets.h"
#include "protocol/session/wire.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" void __sanitizer_symbolize_pc(void* address, const char* format, char* into, std::size_t size);

namespace inspan::fuzz {
namespace {

constexpr const char* kScratchFolder = "scratch";

void write_own_setting(const std::string& name, const std::string& text) {
  const Result<os::Fd> file = os::open_file("/proc/self/" + name, O_WRONLY);
  invariant(file && os::write_all(file->get(), name, text), "the user namespace can be set up");
}

void serve_in_scratch_folder() {
  invariant(::unshare(CLONE_FS) == 0 && ::chroot(kScratchFolder) == 0 && ::chdir("/") == 0,
            "the thread is confined to the scratch folder");
  const auto names = os::list_folder("/..");
  invariant(names && names->empty(), "the thread can see no file");
  session::serve_sftp();
}

}  // namespace

void prepare_sftp() {
  // The symbolizer is started now, because a thread that is confined could not start it to report a crash.
  std::array<char, 64> unused{};
  __sanitizer_symbolize_pc(__builtin_return_address(0), "%f", unused.data(), unused.size());

  const std::string users = fmt::format("0 {} 1", ::geteuid());
  const std::string groups = fmt::format("0 {} 1", ::getegid());
  invariant(::unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0, "this machine allows user namespaces");
  write_own_setting("setgroups", "deny");
  write_own_setting("uid_map", users);
  write_own_setting("gid_map", groups);
  invariant(os::make_folder(kScratchFolder).has_value(), "the scratch folder can be made");
}

void sftp(std::string_view bytes) {
  // The input is saved here, because the copy that libFuzzer writes after a crash is lost with the tmpfs.
  invariant(os::replace_file("input.sftp", bytes, os::Durability::process_crash).has_value(), "the input can be saved");
  const Result<os::Fd> input = os::memory_file(std::string(bytes));
  const Result<os::Fd> output = os::memory_file("");
  invariant(input && output && ::dup2(input->get(), STDIN_FILENO) >= 0 && ::dup2(output->get(), STDOUT_FILENO) >= 0,
            "the standard streams can be replaced");

  invariant(::mount("tmpfs", kScratchFolder, "tmpfs", MS_NOSUID | MS_NODEV | MS_NOEXEC, "size=16m") == 0,
            "a tmpfs can be mounted");
  std::thread(serve_in_scratch_folder).join();
  // The unmount is lazy, because a thread that has been joined may hold its root directory for a moment longer.
  invariant(::umount2(kScratchFolder, MNT_DETACH) == 0, "the tmpfs can be unmounted");

  const std::string answers = os::read_at(*output, "the answers", 0, kGigabyte.value).value();
  for (std::string_view rest = answers; !rest.empty();) {
    const std::size_t size = session::kNumberSize + session::number_in(rest);
    invariant(size > session::kNumberSize && size <= rest.size(), "each answer is a whole packet");
    rest.remove_prefix(size);
  }
}

}  // namespace inspan::fuzz
