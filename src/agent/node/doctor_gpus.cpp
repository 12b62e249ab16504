#include "agent/node/doctor_gpus.h"

#include <fcntl.h>

#include <algorithm>
#include <list>
#include <map>
#include <set>

#include "agent/gpu_watch/faults.h"
#include "agent/gpu_watch/self_test.h"
#include "agent/link/identity.h"
#include "agent/node/self_test_folders.h"
#include "base/json/codec.h"
#include "base/os/home.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::agent {
namespace {

using gpu_helper::HelperStatus;

// Unlike /tmp, this folder is seldom mounted noexec, which would keep a share's library from being loaded.
constexpr const char* kScratchFolder = "/var/tmp";

// What the machine's agent has saved, if its data folder is in a usual place.
struct SavedAgentState {
  std::set<std::string> granted;  // The UUIDs of the GPUs that jobs hold.
  gpus::FaultTracker::Faults faults;

  SavedAgentState() {
    for (const std::string& folder : {os::data_folder("agent").value_or(""), std::string("/var/lib/inspan/agent")}) {
      faults.merge(saved_faults(folder));
      for (const std::string& name : os::list_folder(attempts_path(folder)).value_or(std::vector<std::string>())) {
        const std::string text =
            os::read_file(attempt::Folder{attempts_path(folder) + "/" + name}.record()).value_or("");
        const attempt::Record record = json::decode<attempt::Record>(text).value_or(attempt::Record());
        for (const DeviceGrant& device : record.devices) granted.insert(device.uuid);
      }
    }
  }
};

// A remedy, which is empty if there is nothing to fix, and the text that describes the GPU.
using Diagnosis = std::pair<std::string, std::string>;

// Returns the diagnosis of a GPU that must not be tested, or nothing if the test should run.
std::optional<Diagnosis> diagnose_without_test(const Gpu& gpu, const gpu_helper::GpuReport* report,
                                               const SavedAgentState& agent_state) {
  constexpr const char* kReset = "reset the GPU with `inspan node reset`, or reboot";
  if (report == nullptr) return Diagnosis{kReset, "is not offered: the driver does not answer when asked about it"};
  gpus::FaultTracker health{{}};
  health.on_vitals(gpu.uuid, report->vitals, os::now());
  if (!health.faults().empty()) return Diagnosis{kReset, "is not offered: " + health.faults().begin()->second.cause};
  if (const auto why = gpus::why_unusable(report->vitals)) {
    const bool is_mode = report->vitals.compute_mode == gpus::ComputeMode::prohibited;
    return Diagnosis{is_mode ? "run `nvidia-smi --compute-mode=DEFAULT`" : kReset, "is not offered: " + *why};
  }
  const bool has_cuda = report->processes && !std::ranges::all_of(*report->processes, &gpus::Process::graphics);
  if (has_cuda || agent_state.granted.contains(gpu.uuid)) return Diagnosis{"", "is in use, and was not tested"};
  return std::nullopt;
}

Diagnosis diagnose(const SelfTest::Results& found) {
  const auto& [cuda, share] = found;
  for (const gpu_helper::HelperResult& outcome : {cuda, share}) {
    if (outcome.verdict == HelperStatus::miscalculated)
      return {"have the card replaced", "is not offered: " + outcome.cause};
  }
  if (cuda.verdict == HelperStatus::failed)
    return {"get a CUDA program to run on it; a running agent then offers it by itself",
            "is not offered: " + cuda.cause};
  if (cuda.verdict == HelperStatus::skipped) return {"", "was not tested: " + cuda.cause};
  if (share.verdict == HelperStatus::failed)
    return {"see that libinspan-share.so is beside the agent, and that the driver has CUDA 12 or 13",
            "gives no shares: " + share.cause};
  return {"",
          share.verdict == HelperStatus::passed ? "passes its self-test" : "runs a kernel, but a share was not tested"};
}

}  // namespace

std::vector<DoctorFinding> check_gpus(net::Loop& loop, const gpu_helper::Monitor& monitor) {
  const SavedAgentState agent_state;
  std::map<Diagnosis, std::set<int>, std::greater<>> indices;
  BlockingQueue disk(loop);
  const ShareFolders folders =
      share_folders_on(disk, "inspan-doctor-" + os::random_hex(8), [] { return Result<std::string>(kScratchFolder); });
  std::list<SelfTest> tests;
  for (const Gpu& gpu : monitor.gpus()) {
    if (gpu.vendor != GpuVendor::nvidia) continue;
    const gpu_helper::GpuReport* report = monitor.latest(gpu);
    if (report != nullptr && report->vitals.compute_mode == gpus::ComputeMode::exclusive)
      indices[{"", "is in exclusive compute mode, and so gives no shares"}].insert(gpu.index);
    if (const auto fault = agent_state.faults.find(gpu.uuid); fault != agent_state.faults.end()) {
      indices[{"", fmt::format("has had a fault ({}); `inspan status` says whether it is still set aside",
                               fault->second.cause)}]
          .insert(gpu.index);
    }
    if (const auto result = diagnose_without_test(gpu, report, agent_state)) {
      indices[*result].insert(gpu.index);
      continue;
    }
    tests.emplace_back(loop, monitor.environment(), gpu, folders,
                       [&](const SelfTest::Results& found) { indices[diagnose(found)].insert(gpu.index); });
  }
  loop.run_until([&] { return std::ranges::all_of(tests, &SelfTest::is_done); });
  std::vector<DoctorFinding> findings;
  for (const auto& [result, own] : indices) {
    std::vector<std::string> names;
    names.reserve(own.size());
    for (const int index : own) names.push_back(std::to_string(index));
    findings.push_back({"cuda",
                        fmt::format("{} {} {}", own.size() > 1 ? "each of GPUs" : "GPU", listed(names), result.second),
                        result.first});
  }
  if (!findings.empty() && !os::open_file(gpus::kKernelLog, O_RDONLY | O_NONBLOCK))
    findings.push_back({"cuda", "the kernel's log cannot be read, so an agent learns of some faults late"});
  return findings;
}

}  // namespace inspan::agent
