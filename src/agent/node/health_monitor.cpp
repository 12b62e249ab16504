#include "agent/node/health_monitor.h"

#include <algorithm>
#include <map>
#include <utility>

#include "agent/disk/blocking_queue.h"
#include "base/os/log.h"
#include "base/os/system.h"
#include "base/text/text.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;
using Work = std::function<CheckResult()>;

// The first three intervals are a little less than a whole number of ticks.
constexpr Duration kBusyInterval = 500ms;
constexpr Duration kIdleInterval = 4500ms;
constexpr Duration kEngineSearchInterval = 9500ms;
constexpr Duration kFailedScriptInterval = 30s;

}  // namespace

// A health check. It has at most one run at a time, so a call that hangs takes one thread however long it lasts.
class HealthMonitor::Check {
 public:
  struct Options {
    const char* name = "";
    std::string subject;  // What the error names as not having answered, when the time is up.
    Duration timeout{};
    std::function<Work(const Check&)> make_work;
    net::Callback on_change;
  };

  Check(net::Loop& loop, Options options) : options_(std::move(options)), timeout_(loop), thread_(loop) {}

  // Runs the check. `then` follows a run that began after this call, or the timeout of a run that began before it.
  void run(net::Callback then = nullptr) {
    if (is_hung_) return then ? then() : void();
    (is_running_ ? next_waiters_ : waiters_).push_back(std::move(then));
    if (!is_running_) begin();
  }

  void run_every(Duration interval) {
    if (!is_running_ && (!began_at_ || os::Steady::now() - *began_at_ >= interval)) run();
  }

  // Calls `then` after the runs that have been asked for so far.
  void after_pending_runs(net::Callback then) {
    if (!is_running()) return then();
    (next_waiters_.empty() ? waiters_ : next_waiters_).push_back(std::move(then));
  }

  const char* name() const { return options_.name; }
  bool is_running() const { return is_running_ && !is_hung_; }
  bool is_hung() const { return is_hung_; }
  bool has_answered() const { return has_answered_; }
  bool has_failed() const { return result_.failure.has_value(); }
  const CheckResult& result() const { return result_; }

 private:
  void begin() {
    is_running_ = true;
    began_at_ = os::Steady::now();
    timeout_.set(options_.timeout, [this] { on_timeout(); });
    thread_.run(options_.make_work(*this), [this](CheckResult result) {
      timeout_.cancel();
      is_running_ = is_hung_ = false;
      const std::vector<net::Callback> answered = std::exchange(waiters_, std::exchange(next_waiters_, {}));
      set_result(std::move(result));
      if (!waiters_.empty() && !is_running_) begin();
      answer(answered);
    });
  }

  void on_timeout() {
    // If the agent itself was paused, as in a suspended machine, the check has not had its time.
    if (const auto now = os::Steady::now(); now - *began_at_ > options_.timeout + 2s) {
      began_at_ = now;
      return timeout_.set(options_.timeout, [this] { on_timeout(); });
    }
    is_hung_ = true;
    set_result({fmt::format("{} has not answered for {}", options_.subject, to_text(options_.timeout)), result_.disks});
    answer(std::exchange(waiters_, {}));
    answer(std::exchange(next_waiters_, {}));
  }

  void set_result(CheckResult result) {
    if (result.failure && !result_.failure) log::warn("the node fails its {} check: {}", name(), *result.failure);
    if (!result.failure && result_.failure) log::info("the node passes its {} check again", name());
    result_ = std::move(result);
    has_answered_ = true;
    options_.on_change();
  }

  static void answer(const std::vector<net::Callback>& waiters) {
    for (const net::Callback& then : waiters) {
      if (then) then();
    }
  }

  Options options_;
  CheckResult result_;
  bool is_running_ = false;
  bool is_hung_ = false;
  bool has_answered_ = false;
  std::optional<os::Steady::time_point> began_at_;
  std::vector<net::Callback> waiters_;
  std::vector<net::Callback> next_waiters_;
  net::Timer timeout_;
  BlockingQueue thread_;
};

HealthMonitor::HealthMonitor(net::Loop& loop, HealthSettings settings, NodeContext node)
    : loop_(loop), settings_(std::move(settings)), node_(std::move(node)) {
  const Duration timeout = settings_.stall_timeout;
  const auto disk_check = [&](const std::string& use, const std::vector<std::string>& folders) {
    return make_check("disk", fmt::format("its {} disk ({})", use, listed(folders, "or")), timeout,
                      [this, use, folders](const Check& own) {
                        return [check = node_.check_disks, use, folders, has_failed = own.has_failed()] {
                          return check(use, folders, has_failed);
                        };
                      });
  };
  data_ = disk_check("data", {node_.data_folder});
  if (settings_.script) {
    script_runner_ = std::make_shared<HealthScript>(*settings_.script, settings_.script_timeout);
    // The script is killed at its own time limit. This longer limit is for a disk on which it cannot even be started.
    script_ = make_check("script", "its health check", settings_.script_timeout + timeout, [this](const Check& own) {
      const char* reason = std::exchange(script_reason_, nullptr);
      if (reason == nullptr) reason = own.has_failed() ? "unhealthy" : "idle";
      const std::map<std::string, std::string> variables{{"INSPAN_HEALTH_REASON", reason},
                                                         {"INSPAN_RUNNING_JOBS", std::to_string(node_.jobs())}};
      return [runner = script_runner_, variables] { return runner->run(variables); };
    });
  }
  // The kubelet starts the jobs of such a node.
  if (node_.host.hardware.pods == PodMode::only) return;
  work_ = disk_check("work", node_.work_roots);
  programs_ = make_check("programs", "the disk of its programs", timeout,
                         [](const Check& /*unused*/) { return check_programs; });
  trial_ = make_check("starts", "a trial job", timeout, [this](const Check& /*unused*/) { return trial_work(); });
  if (node_.host.pod_image) return;
  temp_ = make_check("disk", "the disk of its jobs' TMPDIRs", timeout, [this](const Check& /*unused*/) {
    return [roots = node_.temp_roots()] {
      CheckResult result;
      for (const std::string& root : roots) {
        if (const Result<DiskReading> reading = read_disk(root)) result.disks.push_back(*reading);
      }
      return result;
    };
  });
  engine_ = make_check("engine", "its container engine", timeout, [this](const Check& own) {
    return [socket = node_.host.engine, folder = node_.data_folder, known = own.result().disks,
            has_failed = own.has_failed()] { return check_engine(socket, folder, known, has_failed); };
  });
}

HealthMonitor::~HealthMonitor() {
  if (script_runner_) script_runner_->cancel();
}

std::unique_ptr<HealthMonitor::Check> HealthMonitor::make_check(const char* name, std::string subject, Duration timeout,
                                                                std::function<Work(const Check&)> make_work) {
  return std::make_unique<Check>(loop_, Check::Options{name, std::move(subject), timeout, std::move(make_work), [this] {
                                                         if (engine_ && engine_->result().engine && !node_.host.engine)
                                                           node_.on_engine_found(*engine_->result().engine);
                                                         node_.on_change();
                                                       }});
}

Work HealthMonitor::trial_work() const {
  // No real run has the id 0. The attempt's number sets apart the trials of agents that share a machine.
  const int number = 1 + static_cast<int>(std::hash<std::string>()(node_.data_folder) % 1'000'000'000);
  api::Assignment assignment{.key = {.number = number},
                             .run = "trial",
                             .origin = {.account = {"root", true}},
                             .grant = {.cpus = kCore / 10, .memory = kMegabyte * 16},
                             .peers = {{node_.host.hardware.address}},
                             .peer_secret = os::random_hex(16),
                             .terms = {.log_quota = kMegabyte}};
  assignment.spec.argv = {"/bin/sh", "-c", ":"};
  if (node_.host.pod_image) assignment = as_host_job_in_pod(std::move(assignment), *node_.host.pod_image);
  return [folder = attempt::Folder{node_.data_folder + "/trial"},
          launch = make_launch(assignment, node_.host, node_.work_roots.front(), "", {})] {
    return launch ? run_trial(folder, *launch) : CheckResult{.failure = launch.error().message};
  };
}

std::vector<HealthMonitor::Check*> HealthMonitor::checks() const {
  std::vector<Check*> all{data_.get(), work_.get(), programs_.get(), script_.get(), trial_.get(), engine_.get()};
  std::erase(all, nullptr);
  return all;
}

void HealthMonitor::tick() {
  const bool is_idle = node_.jobs() == 0;
  for (Check* check : {data_.get(), work_.get(), programs_.get()}) {
    if (check != nullptr) check->run_every(is_idle && !check->has_failed() ? kIdleInterval : kBusyInterval);
  }
  if (temp_ && (!is_idle || !temp_->result().disks.empty())) temp_->run_every(kBusyInterval);
  if (engine_) engine_->run_every(node_.host.engine ? kIdleInterval : kEngineSearchInterval);
  if (trial_ && trial_->has_failed()) trial_->run_every(kIdleInterval);
  if (script_ && script_->has_failed()) {
    script_->run_every(std::min(settings_.script_interval, kFailedScriptInterval));
  } else if (script_ && (is_idle || !script_->has_answered())) {
    script_->run_every(settings_.script_interval);
  }
}

bool HealthMonitor::is_ready() const {
  return std::ranges::all_of(checks(), [this](const Check* check) {
    return check->has_answered() || check == trial_.get() || check == engine_.get();
  });
}

void HealthMonitor::set_supervisor_fault(std::optional<std::string> cause) {
  if (supervisor_fault_ == cause) return;
  supervisor_fault_ = std::move(cause);
  node_.on_change();
}

void HealthMonitor::examine(bool in_container, bool with_trial,
                            std::function<void(const std::optional<std::string>&)> then) {
  std::vector<Check*> wanted{data_.get(), work_.get(), programs_.get(), in_container ? engine_.get() : nullptr};
  std::erase(wanted, nullptr);
  const auto left = std::make_shared<std::size_t>(wanted.size());
  const net::Callback conclude = [this, in_container, last = std::move(then)] { last(fault(in_container)); };
  for (Check* check : wanted) {
    check->run([this, left, in_container, with_trial, conclude] {
      if (--*left > 0) return;
      with_trial&& trial_ && !fault(in_container) ? trial_->run(conclude) : conclude();
    });
  }
}

void HealthMonitor::take_trial(bool is_thorough, std::function<void(const std::optional<std::string>&)> then) {
  if (!is_thorough || !script_) return examine(false, true, std::move(then));
  script_reason_ = "suspected";
  script_->run([this, then = std::move(then)] { examine(false, true, then); });
}

void HealthMonitor::read_disks(net::Callback then) {
  // A job's end does not wait for a disk that has only just begun to hang.
  constexpr Duration kMaxWait = std::chrono::seconds(1);
  const auto waiter = std::make_shared<net::Callback>(std::move(then));
  const auto conclude = [waiter] {
    if (*waiter) std::exchange(*waiter, nullptr)();
  };
  loop_.after(kMaxWait, conclude);
  std::vector<Check*> wanted{data_.get(), work_.get()};
  std::erase(wanted, nullptr);
  const auto left = std::make_shared<std::size_t>(wanted.size());
  for (Check* check : wanted) check->run([left, conclude] { --*left > 0 ? void() : conclude(); });
}

void HealthMonitor::on_job_ended() {
  script_reason_ = "job-ended";
  if (script_) script_->run();
}

bool HealthMonitor::is_script_running() const {
  return script_ && script_->is_running();
}

void HealthMonitor::after_script(net::Callback then) {
  script_ ? script_->after_pending_runs(std::move(then)) : then();
}

std::optional<std::string> HealthMonitor::fault(bool in_container) const {
  for (const NodeFault& each : health().faults) {
    if (in_container || !each.containers_only) return each.cause;
  }
  return std::nullopt;
}

std::optional<std::string> HealthMonitor::hung_disk() const {
  for (const Check* check : {data_.get(), work_.get()}) {
    if (check != nullptr && check->is_hung()) return check->result().failure;
  }
  return std::nullopt;
}

bool HealthMonitor::is_work_disk_healthy() const {
  return !work_ || !work_->has_failed();
}

std::vector<DiskReading> HealthMonitor::disks() const {
  std::vector<DiskReading> all;
  for (const Check* check : checks()) {
    for (const DiskReading& reading : check->result().disks) {
      const auto same = std::ranges::find(all, reading.device, &DiskReading::device);
      if (same == all.end()) {
        all.push_back(reading);
      } else if (same->disk.uses.back() != reading.disk.uses.front()) {
        same->disk.uses.push_back(reading.disk.uses.front());
      }
    }
  }
  return all;
}

std::vector<DiskReading> HealthMonitor::disks_in_use() const {
  std::vector<DiskReading> all = disks();
  if (!temp_ || temp_->is_hung()) return all;
  for (const DiskReading& reading : temp_->result().disks) {
    if (std::ranges::count(all, reading.device, &DiskReading::device) == 0) all.push_back(reading);
  }
  return all;
}

NodeHealth HealthMonitor::health() const {
  NodeHealth health;
  for (const Check* check : checks()) {
    const bool is_engine = check == engine_.get();
    if (check->has_failed() && (!is_engine || node_.host.engine))
      health.faults.push_back({check->name(), *check->result().failure, is_engine});
  }
  if (supervisor_fault_) health.faults.push_back({"supervisor", *supervisor_fault_});
  for (DiskReading& reading : disks()) health.disks.push_back(std::move(reading.disk));
  return health;
}

}  // namespace inspan::agent
