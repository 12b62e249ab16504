#include "agent/jobs/supervisor_process.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <map>
#include <string_view>
#include <utility>

#include "agent/attempt/phases.h"
#include "base/os/process.h"
#include "base/os/system.h"

namespace inspan::agent {
namespace {

Result<os::Fd> open_fifo(const std::string& path) {
  if (::mkfifo(path.c_str(), 0600) != 0 && errno != EEXIST) return os::system_failure("create", path);
  return os::open_file(path, O_RDWR);
}

}  // namespace

bool NewsReader::drain() {
  constexpr std::array kControlBytes{'!', attempt::kJobStarts, attempt::kJobHasEnded};
  std::array<char, 4096> bytes{};
  ssize_t count = 0;
  while ((count = ::read(fifo.get(), bytes.data(), bytes.size())) > 0) {
    const std::string_view text(bytes.data(), count);
    job_started |= text.find(attempt::kJobStarts) != std::string_view::npos;
    job_ended |= text.find(attempt::kJobHasEnded) != std::string_view::npos;
    const std::size_t start = text.find_first_not_of(kControlBytes.data(), 0, kControlBytes.size());
    if (start != std::string_view::npos) error_message = text.substr(start);
  }
  return count < 0 && errno == EAGAIN;
}

Result<> prepare_folder(const attempt::Folder& folder, const attempt::Launch& launch) {
  INSPAN_CHECK(os::make_folder(folder.path));
  if (!launch.job && !launch.record.pod) return {};
  return os::replace_file(folder.record(), json::encode(launch.record), os::Durability::process_crash);
}

Result<SupervisorProcess> spawn_supervisor(const attempt::Folder& folder, const attempt::Launch& launch,
                                           const std::function<bool()>& may_start) {
  INSPAN_CHECK(prepare_folder(folder, launch));
  // The supervisor's ends of the FIFOs are open before it exists, so there is no moment at which it is alive and looks
  // dead.
  INSPAN_TRY(its_news, open_fifo(folder.news()));
  INSPAN_TRY(its_orders, open_fifo(folder.orders()));
  INSPAN_TRY(news, os::open_file(folder.news(), O_RDONLY | O_NONBLOCK));
  INSPAN_TRY(input, os::memory_file(json::encode(launch)));
  if (!may_start()) return fail(ErrorKind::conflict, "it is no longer wanted");
  // A supervisor looks for py-spy on the agent's PATH. Its job gets nothing of this environment.
  std::map<std::string, std::string> environment;
  if (const auto path = os::variable("PATH")) environment["PATH"] = *path;
  INSPAN_TRY(pid, os::spawn({.argv = {os::sibling_program(kSupervisorProgram), folder.path},
                             .environment = std::move(environment),
                             .descriptors = {input.get(), -1, -1, its_news.get(), its_orders.get()},
                             .own_session = true}));
  return SupervisorProcess{pid, std::move(news)};
}

}  // namespace inspan::agent
