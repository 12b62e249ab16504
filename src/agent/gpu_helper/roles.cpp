#include "agent/gpu_helper/roles.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <mutex>

#include <boost/algorithm/string/replace.hpp>
#include <boost/algorithm/string/trim.hpp>

#include "base/json/codec.h"
#include "base/os/process.h"
#include "base/text/text.h"

namespace inspan::gpu_helper {
namespace {

// Resets a card by running nvidia-smi, since NVML has no call that does so.
Result<HelperResult> reset_card(const std::string& uuid) {
  constexpr std::size_t kMaxOutput = 2000;
  INSPAN_TRY(output, os::make_pipe());
  const Result<pid_t> child = os::spawn({.argv = {"nvidia-smi", "--gpu-reset", "--id=" + uuid},
                                         .descriptors = {-1, output.write.get(), output.write.get()}});
  if (!child && child.error().kind == ErrorKind::not_found)
    return HelperResult{HelperStatus::skipped, "nvidia-smi is not on the agent's PATH"};
  INSPAN_CHECK(child);
  output.write.close();
  std::string said = os::read_all(output.read, "nvidia-smi's output", kMegabyte).value_or("").substr(0, kMaxOutput);
  const int code = os::wait_for(*child);
  if (code == 0) return HelperResult();
  boost::replace_all(said, "\n", " ");
  return fail(ErrorKind::failed, "nvidia-smi exited with {}: {}", code, printable(boost::trim_copy(said)));
}

}  // namespace

void send(const Message& message) {
  static std::mutex mutex;
  const std::string line = json::encode(message) + "\n";
  const std::scoped_lock lock(mutex);
  if (!os::write_all(kSocket, "the agent's socket", line)) ::_exit(EXIT_FAILURE);
}

void run_role(std::span<const std::string> arguments) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  ::prctl(PR_SET_NAME, "inspan-gpu");
  if (::chdir("/") != 0) ::_exit(EXIT_FAILURE);
  const std::string role = arguments.empty() ? "" : arguments.front();
  const std::string argument = arguments.size() < 2 ? "" : arguments[1];
  if (role == kMonitorRole) {
    gpus::SkippedCards crashing_cards;
    for (const std::string& index : arguments.subspan(1))
      crashing_cards[static_cast<int>(std::strtol(index.c_str(), nullptr, 10))] = gpus::SkipReason::crashes;
    monitor_gpus(crashing_cards);
  }
  if (role == kCudaTestRole) send({.outcome = test_cuda()});
  if (role == kShareTestRole) send({.outcome = test_share(std::strtoull(argument.c_str(), nullptr, 10))});
  if (role == kResetRole) {
    const Result<HelperResult> outcome = reset_card(argument);
    send({.outcome = outcome ? *outcome : HelperResult{HelperStatus::failed, outcome.error().message}});
  }
  // Exit handlers would call into the driver again.
  ::_exit(EXIT_SUCCESS);
}

}  // namespace inspan::gpu_helper
