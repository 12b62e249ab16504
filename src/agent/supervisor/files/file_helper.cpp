#include "agent/supervisor/files/file_helper.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include "agent/attempt/processes.h"
#include "protocol/session/sockets.h"

namespace inspan::supervisor {

using namespace std::chrono_literals;

Result<os::Fd> start_file_helper(attempt::Runtime& runtime) {
  INSPAN_TRY(ends, session::socket_pair());
  INSPAN_CHECK(runtime.start_helper(job_process::JobHelper::files, std::move(ends.second)));
  return std::move(ends.first);
}

bool is_snapshot_process(pid_t pid) {
  const std::string name = attempt::process_name(pid);
  return name == kPackerName || name == attempt::process_name(::getpid());
}

void StallTimeout::record_progress(std::size_t bytes) {
  constexpr std::size_t kMinBytesPerMillisecond = 100;
  left_ = std::min<os::Steady::duration>(kMaxSilence, left_ + 500ms + Duration(bytes / kMinBytesPerMillisecond));
}

Result<> StallTimeout::wait(int fd, short events) {
  pollfd watched{fd, events, 0};
  const auto began = os::Steady::now();
  ::poll(&watched, 1, 200);
  // A wait of over a second means that this process was paused, which does not count against the helper.
  left_ -= std::min<os::Steady::duration>(os::Steady::now() - began, 1s);
  if (left_ > 0s) return {};
  return fail(ErrorKind::failed, "the job's file system has hardly answered for {}", to_text(kMaxSilence));
}

tl::unexpected<Error> protocol_error() {
  return fail(ErrorKind::failed, "the process that moves the job's files sent nonsense");
}

std::string describe_file_error(const Error& error) {
  return (error.kind == ErrorKind::no_space ? "the node's disk is full: " : "") + error.message;
}

}  // namespace inspan::supervisor
