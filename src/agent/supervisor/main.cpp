// The entry point of `inspan-supervisor FOLDER`, which owns one attempt and outlives the agent that started it. The
// supervisor keeps the job's log and exit status on disk. See supervise.h for what it does.
#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "agent/cgroups/files.h"
#include "agent/supervisor/host_runtime.h"
#include "agent/supervisor/steady_folder.h"
#include "agent/supervisor/supervise.h"
#include "agent/supervisor/temp_folder.h"
#include "base/json/codec.h"

namespace inspan::supervisor {
namespace {

Result<> run(const attempt::Folder& folder) {
  for (const int fd : {attempt::kNewsFd, attempt::kOrdersFd}) {
    if (::fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) return fail(ErrorKind::invalid, "only inspan-agent starts this program");
    ::fcntl(fd, F_SETFL, O_NONBLOCK);
  }
  INSPAN_TRY(text, os::read_all(os::Fd(::dup(STDIN_FILENO)), "the launch", kMegabyte * 16));
  INSPAN_TRY(launch, json::decode<attempt::Launch>(text));

  StatusWriter status_writer(folder);
  if (!launch.job) {
    status_writer.progress.ending = clean_up_orphans(launch.record, status_writer);
    if (const auto key = parse_attempt_key(folder.path.substr(folder.path.rfind('/') + 1))) {
      remove_host_files(launch.record, key->job);
      retire_steady_folder(launch.record, key->job);
    }
  } else if (const Result<> recorded = status_writer.record_start()) {
    status_writer.progress.ending = supervise(folder, launch.record, *launch.job, status_writer);
  } else {
    // Nothing has started and no file can be written, so the agent learns the cause from the FIFO.
    ::unlink(folder.ending().c_str());
    std::ignore = os::write_all(attempt::kNewsFd, "the agent", recorded.error().message);
    return recorded;
  }
  // An empty cgroup that stays behind does no harm, and must not hide the exit status.
  std::ignore = cgroups::remove_folders(launch.record.group);
  status_writer.publish_exit_status();
  // Closing the FIFO tells the agent of the end now. The agent need not wait for an empty folder to be removed, or for
  // the kernel to take apart the job's namespaces as this process exits.
  ::close(attempt::kNewsFd);
  remove_temp_folder(launch.record);
  return {};
}

}  // namespace
}  // namespace inspan::supervisor

int main(int argc, char** argv) {
  const inspan::Result<> outcome = inspan::supervisor::run({argc == 2 ? argv[1] : ""});
  if (!outcome) fmt::print(stderr, "inspan-supervisor: {}\n", outcome.error().message);
  return outcome ? 0 : 1;
}
