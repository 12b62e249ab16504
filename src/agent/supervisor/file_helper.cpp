#include "agent/supervisor/file_helper.h"

#include <poll.h>

#include <algorithm>

#include "protocol/session/sockets.h"

namespace inspan::supervisor {

using namespace std::chrono_literals;

Result<os::Fd> start_file_errand(attempt::Runtime& runtime) {
  INSPAN_TRY(ends, session::socket_pair());
  INSPAN_CHECK(runtime.run_errand(job_process::Errand::files, std::move(ends.second)));
  return std::move(ends.first);
}

void Patience::earn(std::size_t bytes) {
  constexpr std::size_t kSlowestPerMillisecond = 100;
  left_ = std::min<os::Steady::duration>(kLongestSilence, left_ + 500ms + Duration(bytes / kSlowestPerMillisecond));
}

Result<> Patience::wait(int fd, short events) {
  pollfd watched{fd, events, 0};
  const auto began = os::Steady::now();
  ::poll(&watched, 1, 200);
  // A wait of over a second means that this process was paused, which does not count against the helper.
  left_ -= std::min<os::Steady::duration>(os::Steady::now() - began, 1s);
  if (left_ > 0s) return {};
  return fail(ErrorKind::failed, "the job's file system has hardly answered for {}", to_text(kLongestSilence));
}

tl::unexpected<Error> out_of_turn() {
  return fail(ErrorKind::failed, "the process that moves the job's files sent nonsense");
}

std::string cause_of(const Error& error) {
  return (error.kind == ErrorKind::no_space ? "the node's disk is full: " : "") + error.message;
}

}  // namespace inspan::supervisor
