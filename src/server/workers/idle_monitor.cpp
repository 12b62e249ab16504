#include "server/workers/idle_monitor.h"

#include "protocol/api/link.h"
#include "server/store/samples.h"

namespace inspan::server {

using namespace std::chrono_literals;

void IdleMonitor::start() {
  thread_ = std::thread([this] { run(); });
  engine_.read([this](const control::State& state) {
    for (const auto& [id, run] : state.runs) update_run(state, id);
  });
}

void IdleMonitor::stop() {
  mailbox_.close();
  if (thread_.joinable()) thread_.join();
}

void IdleMonitor::update_run(const control::State& state, RunId id) {
  const auto run = state.runs.find(id);
  auto detector =
      run == state.runs.end() ? std::nullopt : control::IdleDetector::for_run(state, run->second, os::now());
  if (!detector) {
    if (monitored_ids_.erase(id) > 0) mailbox_.put([this, id] { monitored_runs_.erase(id); });
    return;
  }
  monitored_ids_.insert(id);
  mailbox_.put([this, id, fresh = std::move(*detector)] {
    const auto known = monitored_runs_.find(id);
    if (known == monitored_runs_.end() || !known->second.detector.has_same_rules(fresh))
      monitored_runs_.insert_or_assign(id, MonitoredRun{fresh});
  });
}

void IdleMonitor::on_committed(const control::State& state, const control::StepResult& step) {
  const control::Signals& signals = step.signals;
  for (const auto& [id, changed] : step.changes.runs) update_run(state, id);
  // Every detector starts again after a jump of the clock, which would otherwise count as time without output or users.
  if (signals.clock_jumped) mailbox_.put([this] { monitored_runs_.clear(); });
  if (signals.clock_jumped || !signals.applied_projects.empty()) {
    for (const auto& [id, run] : state.runs) {
      if (signals.clock_jumped || signals.applied_projects.contains(run.submission->project)) update_run(state, id);
    }
  }
  for (const std::string& name : signals.connected_nodes) {
    const auto node = state.nodes.find(name);
    for (const AttemptKey& key : node == state.nodes.end() ? std::set<AttemptKey>() : node->second.attempts) {
      mailbox_.put([this, key] {
        if (monitored_runs_.contains(key.run)) monitored_runs_.at(key.run).detector.on_output_delayed(os::now());
      });
    }
  }
}

std::shared_ptr<void> IdleMonitor::presence_at(RunId run) {
  auto presence = std::make_shared<bool>();
  mailbox_.put([this, run, weak = std::weak_ptr<void>(presence)] {
    present_.emplace(run, weak);
    if (monitored_runs_.contains(run)) monitored_runs_.at(run).detector.on_presence(os::now());
  });
  return presence;
}

void IdleMonitor::check_run(MonitoredRun& monitored, Time now) {
  control::IdleDetector& detector = monitored.detector;
  const Run& run = detector.run();
  monitored.due = now + detector.check_interval();
  if (present_.contains(run.id())) detector.on_presence(now);
  if (logs_.stalled()) detector.on_output_delayed(now);
  std::int64_t written = 0;
  for (const Attempt& job : run.jobs) {
    const Result<std::int64_t> length = run.spec().progress_timeout ? logs_.of(job.key)->length() : 0;
    if (!length) return detector.on_output_delayed(now);
    written += *length;
    const std::optional<Time> since = detector.sampled_until(job.key.job);
    if (!since) continue;
    for (const Sample& sample : store::read_samples(samples_, job.key, *since).value_or(std::vector<Sample>()))
      detector.on_sample(job.key.job, sample);
  }
  detector.on_output(written, now);
  // At a longer sample interval, the newest samples are that much older.
  if (auto finding = detector.evaluate(now - (sample_interval_() - api::kDefaultSampleInterval))) {
    engine_.post([key = run.jobs.front().key, found = std::move(*finding)](Step& step) {
      control::on_idle_finding(step.state, key.run, key.number, found, step.now);
    });
  }
}

void IdleMonitor::run() {
  // This pause keeps the scan of all monitored runs to a few times a second, however many there are.
  constexpr Duration kPause = 200ms;
  Time next = Time::max();
  Time last;
  while (const auto work = mailbox_.take(1024, std::clamp<Duration>(next - os::now(), 0s, 1h))) {
    for (const auto& each : *work) each();
    const Time now = os::now();
    next = last + kPause;
    if (now >= last && now < next) continue;
    last = now;
    next = Time::max();
    for (auto& [id, monitored] : monitored_runs_) {
      if (monitored.due <= now) check_run(monitored, now);
      next = std::min(next, monitored.due);
    }
    std::erase_if(present_, [&](const auto& entry) {
      // A handle that has expired was still held at some time since the last scan.
      if (monitored_runs_.contains(entry.first)) monitored_runs_.at(entry.first).detector.on_presence(now);
      return entry.second.expired();
    });
  }
}

}  // namespace inspan::server
