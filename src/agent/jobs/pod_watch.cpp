#include "agent/jobs/pod_watch.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <set>
#include <utility>

#include "agent/attempt/processes.h"
#include "agent/node/discover.h"
#include "base/os/file.h"
#include "base/os/system.h"
#include "protocol/api/pods.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

constexpr Duration kScanInterval = 1s;
constexpr Duration kScanDelayAfterOrder = 100ms;

// Returns whether the process is the pause process, which keeps a pod's namespaces even while its container restarts.
bool is_sandbox(int pid) {
  return attempt::process_name(pid) == "pause";
}

std::vector<std::string> device_files_of(const std::vector<std::string>& uuids, const std::vector<Gpu>& gpus) {
  std::set<std::string> paths;  // MIG instances have their card's file in common.
  for (const std::string& uuid : uuids) {
    const auto gpu = std::ranges::find(gpus, uuid, &Gpu::uuid);
    if (gpu == gpus.end() || gpu->device_minor == kNoDeviceMinor) return {};
    paths.insert(fmt::format("/dev/nvidia{}", gpu->device_minor));
    for (const DeviceFile& file : gpu->files) paths.insert(file.path);
  }
  return {paths.begin(), paths.end()};
}

std::string handover_of(const std::string& agent_folder, const attempt::Record& record) {
  return api::handover_path(agent_folder, record.project, record.pod->name);
}

}  // namespace

Result<Progress> hand_over(const std::string& agent_folder, const attempt::Folder& folder,
                           const attempt::Record& record) {
  if (Result<Progress> saved = json::decode<Progress>(os::read_file(folder.progress()).value_or(""))) return saved;
  api::Handover handover{record.pod->uid, record.pod->container, {}, record.share_folder};
  for (const DeviceGrant& device : record.devices) handover.uuids.push_back(device.uuid);
  handover.device_files = device_files_of(handover.uuids, load_known_gpus(agent_folder));
  // A pod's name can be as long as a file's name may be, which leaves no room for a temporary file's suffix.
  const std::string draft = folder.path + "/handover";
  const std::string path = handover_of(agent_folder, record);
  INSPAN_CHECK(os::make_folder(os::parent_of(path)));
  INSPAN_CHECK(os::replace_file(draft, json::encode(handover), os::Durability::process_crash));
  if (std::rename(draft.c_str(), path.c_str()) != 0) return os::system_failure("write", path);
  Progress progress{.notices = {"it is a pod, whose log `kubectl logs` shows"}, .preparing = "waits for the kubelet"};
  INSPAN_CHECK(os::replace_file(folder.progress(), json::encode(progress), os::Durability::process_crash));
  return progress;
}

void PodWatch::add(LocalAttempt& attempt, Progress progress) {
  attempt.progress = std::move(progress);
  watched_[attempt.key] = {&attempt};
  on_attempt_changed_(attempt);
  scan_within(kScanInterval);
}

void PodWatch::withdraw(const attempt::Record& record) {
  disk_.post([path = handover_of(folder_, record), uid = record.pod->uid] {
    // A later pod may have the same name by now.
    const auto handover = json::decode<api::Handover>(os::read_file(path).value_or(""));
    if (handover && handover->uid == uid) ::unlink(path.c_str());
  });
}

void PodWatch::order(const AttemptKey& key, DesiredState desired_state) {
  const auto found = watched_.find(key);
  if (found == watched_.end()) return;
  found->second.desired_state = std::max(found->second.desired_state, desired_state);
  withdraw(found->second.attempt->record);
  scan_within(kScanDelayAfterOrder);
}

void PodWatch::kill_over_limit(const AttemptKey& key) {
  if (watched_.contains(key)) watched_.at(key).is_over_limit = true;
  scan_within({});
}

void PodWatch::scan_within(Duration delay) {
  if (due_ && *due_ <= os::Steady::now() + delay) return;
  due_ = os::Steady::now() + delay;
  timer_.set(delay, [this] { scan(); });
}

void PodWatch::scan() {
  due_.reset();
  std::map<int, SeenProcess> before = std::exchange(seen_, {});
  std::map<std::string, std::vector<int>> by_pod;
  for (const int pid : attempt::all_processes()) {
    const auto known = before.find(pid);
    const bool is_known = known != before.end();
    const SeenProcess& seen = seen_[pid] =
        is_known && known->second.is_settled ? known->second : SeenProcess{attempt::pod_uid_of(pid), is_known};
    if (!seen.pod.empty()) by_pod[seen.pod].push_back(pid);
  }
  for (auto next = watched_.begin(); next != watched_.end();) {
    Watched& watched = (next++)->second;
    update_pod(watched, by_pod[watched.attempt->record.pod->uid]);
  }
  if (!watched_.empty()) scan_within(kScanInterval);
}

void PodWatch::update_pod(Watched& watched, const std::vector<int>& processes) {
  LocalAttempt& attempt = *watched.attempt;
  Progress& progress = attempt.progress;
  const Progress before = progress;
  attempt.pod_processes = processes;
  if (!progress.started_at && !std::ranges::all_of(processes, is_sandbox)) {
    progress.started_at = os::now();
    progress.preparing.clear();
  }
  for (const int pid :
       watched.desired_state == DesiredState::kill || watched.is_over_limit ? processes : std::vector<int>()) {
    if (attempt::pod_uid_of(pid) == attempt.record.pod->uid && !is_sandbox(pid)) ::kill(pid, SIGKILL);
  }
  if (std::exchange(watched.is_over_limit, false) && attempt.failure_cause) {
    progress.notices.resize(1);
    progress.notices.push_back("its processes were killed: " + attempt.failure_cause->detail);
  }
  if (progress != before) {
    disk_.post([path = attempt.folder.progress(), text = json::encode(progress)] {
      std::ignore = os::replace_file(path, text, os::Durability::process_crash);
    });
  }
  if (watched.desired_state != DesiredState::run) progress.held_up = processes.empty() ? "" : "its pod has yet to go";
  if (watched.desired_state != DesiredState::run && processes.empty()) {
    progress.ending = {.kind = ExitKind::stopped, .at = os::now()};
    watched_.erase(attempt.key);
  }
  if (progress != before) on_attempt_changed_(attempt);
}

}  // namespace inspan::agent
