#include "agent/node/doctor.h"

#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "agent/cgroups/cgroups.h"
#include "agent/container/container.h"
#include "agent/node/doctor_gpus.h"
#include "base/net/http_client.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "protocol/api/login.h"
#include "protocol/api/problem.h"
#include "protocol/api/routes.h"
#include "protocol/api/token.h"
#include "term/flags/wrap.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

bool has_nvidia_card() {
  const std::string bus = "/sys/bus/pci/devices";
  return std::ranges::any_of(os::list_folder(bus).value_or(std::vector<std::string>()), [&](const std::string& device) {
    const auto says = [&](const char* file, const char* start) {
      return os::read_file(fmt::format("{}/{}/{}", bus, device, file)).value_or("").starts_with(start);
    };
    return says("vendor", "0x10de") && says("class", "0x03");
  });
}

DoctorFinding check_driver(const gpu_helper::Monitor& monitor) {
  const std::vector<Gpu>& gpus = monitor.gpus();
  if (!monitor.problems().empty())
    return {"driver", joined(monitor.problems(), "; "), "get nvidia-smi, or amd-smi, to list every GPU"};
  if (!gpus.empty())
    return {"driver", fmt::format("{}, such as {}", counted(std::ssize(gpus), "GPU"), gpus.front().product)};
  if (has_nvidia_card()) return {"driver", "an NVIDIA card has no driver", "install NVIDIA's, with libnvidia-ml.so.1"};
  return {"driver", "no GPUs, so only jobs without one can run here"};
}

DoctorFinding check_cgroups() {
  const cgroups::NodeGroup node =
      cgroups::prepare_node(fmt::format("inspan-doctor-{}", os::random_hex(4)), cgroups::own_capacity());
  std::ignore = cgroups::remove(node.group);
  if (node.enforcement.cause.empty()) return {"cgroups", "CPU, memory and devices are enforced"};
  return {"cgroups", "grants are not enforced: " + node.enforcement.cause,
          ::geteuid() == 0 ? "mount /sys/fs/cgroup writable, and give the agent's unit Delegate=yes"
                           : "run the agent as root"};
}

DoctorFinding check_engine() {
  const auto engine = container::find_engine();
  if (!engine)
    return {"engine", engine.error().message, "start it and let this account use its socket, or set DOCKER_HOST=none"};
  return {"engine", *engine ? (*engine)->name : "no Docker or Podman, so only jobs without an image can run here"};
}

DoctorFinding check_clock(const net::Response& answer, Time asked, Time answered) {
  const std::string text = net::header(answer.headers, "inspan-time");
  std::int64_t milliseconds = 0;
  std::from_chars(text.data(), text.data() + text.size(), milliseconds);
  const Time theirs{Duration(milliseconds)};
  const Duration apart = std::max(asked - theirs, theirs - answered);
  if (apart < 1s) return {"clock", "within a second of the server's"};
  return {"clock",
          fmt::format("{} {} the server's", to_text(std::chrono::floor<std::chrono::seconds>(apart)),
                      theirs < asked ? "ahead of" : "behind"),
          "keep both machines' time with NTP, as by `timedatectl set-ntp true`"};
}

Result<std::vector<DoctorFinding>> check_server(const flags::DoctorFlags& given) {
  const api::Login saved = api::load_login(api::current_context()).value_or(api::Login());
  const std::string url = given.server.value_or(os::variable("INSPAN_SERVER").value_or(saved.server));
  if (url.empty())
    return std::vector{DoctorFinding{"server", "none is known, so the clock is not checked either; give --server"}};
  INSPAN_TRY(addresses, net::parse_server_urls(url));
  const std::string token = given.token.value_or(os::variable("INSPAN_TOKEN").value_or(saved.token));
  net::Loop loop;
  net::HttpClient client(loop, addresses, api::fingerprint_in(token));
  std::optional<Result<net::Response>> outcome;
  const Time asked = os::now();
  client.send({"GET", api::target_of(api::kHealth, "{}"), {}, ""}, 10s,
              [&](Result<net::Response> response) { outcome = std::move(response); });
  loop.run_until([&] { return outcome.has_value(); });
  const Result<net::Response>& answer = *outcome;
  if (answer && answer->status == 200 && !net::header(answer->headers, "inspan-time").empty())
    return std::vector{DoctorFinding{"server", url + " answers"}, check_clock(*answer, asked, os::now())};
  const Error cause = answer ? api::error_of(*answer) : answer.error();
  return std::vector{
      DoctorFinding{"server", fmt::format("{}: {}", url, cause.message),
                    cause.kind == ErrorKind::unauthorized
                        ? "give --token one of that server's, such as from `inspan node token`"
                        : "see that it runs, that its --listen covers this address, and that no firewall is between"}};
}

}  // namespace

Result<int> run_doctor(const flags::DoctorFlags& given) {
  constexpr std::size_t kWidth = 80;
  constexpr std::size_t kColumn = 14;
  INSPAN_TRY(findings, check_server(given));
  findings.insert(findings.begin(), {check_cgroups(), check_engine()});
  net::Loop loop;
  gpu_helper::Monitor monitor(loop, gpu_helper::helper_environment(), {});
  monitor.wait_until_ready(30s);
  const std::vector<DoctorFinding> gpus = check_gpus(loop, monitor);
  findings.insert(findings.begin(), gpus.begin(), gpus.end());
  findings.insert(findings.begin(), check_driver(monitor));
  for (const auto& [part, found, remedy] : findings) {
    const std::string line = fmt::format("{:<5}{:<9}{}", remedy.empty() ? "ok" : "FIX", part, printable(found));
    fmt::print("{}\n", flags::wrapped(remedy.empty() ? line : fmt::format("{}. To fix it, {}.", line, remedy), kWidth,
                                      kColumn));
  }
  return std::ranges::all_of(findings, [](const DoctorFinding& each) { return each.remedy.empty(); }) ? 0
                                                                                                      : flags::kFailure;
}

}  // namespace inspan::agent
