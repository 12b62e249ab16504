#include "core/control/runs/idle_detector.h"

#include <algorithm>

#include "base/text/text.h"
#include "core/control/journal.h"
#include "core/control/recovery/hangs.h"
#include "core/control/runs/attempts.h"

namespace inspan::control {
namespace {

using namespace std::chrono_literals;

// Samples that are further apart than this have a gap between them.
constexpr Duration kMaxSampleGap = 3s;

// A job whose latest sample is older than this may have been busy since.
constexpr Duration kMaxSampleAge = 15s;

std::optional<Duration> inactivity_timeout(const RunSpec& spec) {
  return spec.dev ? spec.dev->inactivity_duration : std::nullopt;
}

bool is_running(const Run& run) {
  return run.state.status == Status::running && !run.jobs.empty();
}

}  // namespace

IdleDetector::IdleDetector(Run run, std::optional<IdleRule> rule, Time now)
    : run_(std::move(run)), rule_(rule), began_(now), written_at_(now), shows_warning_(!run_.state.warning.empty()) {
  const std::optional<UtilizationPolicy>& policy = run_.spec().utilization_policy;
  // The detector starts with stored samples, which carry an idle span over a restart of the server.
  const Duration back = std::max(rule_ ? rule_->stop_after : Duration(), policy ? policy->window : Duration());
  for (const Attempt& attempt : run_.jobs) {
    if (!attempt.live() || attempt.grant.devices.empty() || (!rule_ && !policy)) continue;
    Job& job = jobs_[attempt.key.job] = {now - back - 1min};
    for (const DeviceGrant& device : attempt.grant.devices)
      job.gpus[device.index].granted = device.compute > MilliGpus{} ? device.compute : device.part;
  }
}

std::optional<IdleDetector> IdleDetector::for_run(const State& state, const Run& run, Time now) {
  if (!is_running(run)) return std::nullopt;
  const ProjectPolicy* policy = state.scheduler.policy_of(run.submission->project);
  const bool has_gpus = std::ranges::any_of(run.jobs, [](const Attempt& job) { return !job.grant.devices.empty(); });
  const std::optional<IdleRule> rule = policy != nullptr && has_gpus ? policy->idle_gpus : std::nullopt;
  const bool applies = rule || run.spec().utilization_policy || run.spec().progress_timeout ||
                       inactivity_timeout(run.spec()) || !run.state.warning.empty();
  return applies ? std::optional(IdleDetector(run, rule, now)) : std::nullopt;
}

bool IdleDetector::has_same_rules(const IdleDetector& other) const {
  return rule_ == other.rule_ && run_.jobs.front().key == other.run_.jobs.front().key &&
         jobs_.size() == other.jobs_.size() && run_.submission == other.run_.submission;
}

Duration IdleDetector::check_interval() const {
  const RunSpec& spec = run_.spec();
  const Duration shortest =
      std::min({rule_ ? rule_->stop_after : Duration::max(),
                spec.utilization_policy ? spec.utilization_policy->window : Duration::max(),
                spec.progress_timeout.value_or(Duration::max()), inactivity_timeout(spec).value_or(Duration::max())});
  return std::clamp<Duration>(shortest / 20, 250ms, 30s);
}

std::optional<Time> IdleDetector::sampled_until(int job) const {
  return jobs_.contains(job) ? std::optional(jobs_.at(job).sampled_until) : std::nullopt;
}

void IdleDetector::on_sample(int job, const Sample& sample) {
  Job& own = jobs_.at(job);
  const bool follows = sample.time - sample.span - std::exchange(own.sampled_until, sample.time) <= kMaxSampleGap;
  const std::optional<UtilizationPolicy>& policy = run_.spec().utilization_policy;
  for (auto& [index, idle_span] : own.gpus) {
    const auto gpu = std::ranges::find(sample.gpus, index, &GpuSample::index);
    const std::optional<Measurement> level = gpu == sample.gpus.end() ? std::nullopt : gpu->utilization;
    const std::int64_t granted = idle_span.granted.value;
    const auto extend = [&](Duration& length, int threshold) {
      const bool is_under =
          level && level->peak * kWholeGpu.value < threshold * granted && sample.span - level->covers <= kMaxSampleGap;
      length = is_under ? (follows ? length : Duration()) + level->covers : Duration();
    };
    if (policy) extend(idle_span.by_policy, policy->least_percent);
    if (rule_) extend(idle_span.by_rule, rule_->below_percent);
  }
}

void IdleDetector::on_output(std::int64_t all_written, Time now) {
  if (std::exchange(written_, all_written) != all_written) written_at_ = now;
}

std::optional<IdleFinding> IdleDetector::check_utilization_policy(Time now) const {
  const std::optional<UtilizationPolicy>& policy = run_.spec().utilization_policy;
  for (const auto& [number, job] : jobs_) {
    for (const auto& [index, idle_span] : job.gpus) {
      if (!policy || idle_span.by_policy < policy->window || now - job.sampled_until > kMaxSampleAge) continue;
      return IdleFinding{IdleFinding::Kind::stop,
                         fmt::format("{}GPU {} of {} was under {}% busy for {}, which its utilization_policy forbids",
                                     idle_span.granted < kWholeGpu ? "its share of " : "", index,
                                     run_.jobs.at(number).node, policy->least_percent, to_text(policy->window))};
    }
  }
  return std::nullopt;
}

std::optional<IdleFinding> IdleDetector::check_idle_rule(Time now) {
  Duration idle = rule_ && !jobs_.empty() ? now - present_at_ : Duration();
  for (const auto& [number, job] : jobs_) {
    if (now - job.sampled_until > kMaxSampleAge) idle = {};
    for (const auto& [index, idle_span] : job.gpus) idle = std::min(idle, idle_span.by_rule);
  }
  if (!rule_ || idle < rule_->warning_at()) {
    warned_at_.reset();
    return std::exchange(shows_warning_, false) ? std::optional(IdleFinding{IdleFinding::Kind::clear}) : std::nullopt;
  }
  const std::string& project = run_.submission->project;
  const Duration notice = rule_->stop_after - rule_->warning_at();
  if (!warned_at_) {
    warned_at_ = now;
    shows_warning_ = true;
    return IdleFinding{
        IdleFinding::Kind::warn,
        fmt::format("its GPUs have been under {}% busy for {}; project {} stops it if that lasts {} more",
                    rule_->below_percent, to_text(rule_->warning_at()), project, to_text(notice))};
  }
  // However late the warning came, the run's owner gets the whole period of notice.
  if (idle < rule_->stop_after || now < *warned_at_ + notice) return std::nullopt;
  return IdleFinding{IdleFinding::Kind::stop,
                     fmt::format("its GPUs were under {}% busy for {}, which project {} does not allow",
                                 rule_->below_percent, to_text(rule_->stop_after), project)};
}

std::optional<IdleFinding> IdleDetector::evaluate(Time now) {
  if (auto finding = check_utilization_policy(now)) return finding;
  if (const auto& limit = run_.spec().progress_timeout; limit && now - written_at_ >= *limit)
    return IdleFinding{IdleFinding::Kind::stalled,
                       fmt::format("it wrote nothing for {}, its progress_timeout", to_text(*limit))};
  if (const auto limit = inactivity_timeout(run_.spec()); limit && now - std::max(present_at_, began_) >= *limit)
    return IdleFinding{IdleFinding::Kind::stop,
                       fmt::format("nobody was connected for {}, its inactivity_duration", to_text(*limit))};
  return check_idle_rule(now);
}

void on_idle_finding(State& state, RunId id, int attempt, const IdleFinding& finding, Time now) {
  if (state.is_paused()) return;
  const auto found = state.runs.find(id);
  if (found == state.runs.end() || !is_running(found->second) || found->second.jobs.front().key.number != attempt)
    return;
  Run& run = found->second;
  const auto is_out_of_reach = [&](const Attempt& job) {
    return job.live() && (!state.nodes.at(job.node).connected || !job.progress.held_up.empty());
  };
  switch (finding.kind) {
    case IdleFinding::Kind::warn:
      log_event(state, run, "run.idle", finding.message, now);
      [[fallthrough]];
    case IdleFinding::Kind::clear:
      run.state.warning = finding.message;
      return mark_changed(state, run);
    case IdleFinding::Kind::stop:
      log_event(state, run, "run.stopping", finding.message, now);
      return stop_attempts(state, run, DesiredState::stop, finding.message, now);
    case IdleFinding::Kind::stalled:
      if (std::ranges::any_of(run.jobs, is_out_of_reach)) return;
      return inspect_hang(state, run, finding.message, now);
  }
}

}  // namespace inspan::control
