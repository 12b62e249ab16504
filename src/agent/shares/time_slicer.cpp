#include "agent/shares/time_slicer.h"

#include <algorithm>
#include <bit>
#include <tuple>
#include <utility>

namespace inspan::shares {
namespace {

using namespace std::chrono_literals;
using share::Gate;

constexpr auto kContendsFor = 1s;  // A share contends for this long after it last wanted the GPU.
// A job that has been held back for this long is overdue, and goes first.
constexpr auto kMaxWaitDuration = 10s;

// A drain is waited for only this long. A kernel cannot be stopped, and may be waiting for one that is held back, here
// or on another GPU.
constexpr auto kDrainTimeout = 500ms;
constexpr auto kGangDrainTimeout = 30ms;
constexpr auto kGangRetryAfter = 10s;  // After this, a job with several GPUs may try running beside the others again.

// The thresholds of demand that class a job as saturating or light. Between the two it keeps its class (hysteresis).
constexpr double kSaturatingAbove = 0.93;
constexpr double kLightBelow = 0.85;

// The thresholds of a job's speed beside others, where 1 is its speed alone.
constexpr double kFullSpeed = 0.93;
constexpr double kSlowedBelow = 0.8;
constexpr double kHasNoQueueBelow = 0.55;  // A job with a queue gets half of the time beside a saturating one.
constexpr double kGangSlowedBelow = 0.5;
constexpr double kChangedAbove = 1.5;

// A ratio between two jobs' estimates that is not put down to error.
constexpr double kClearlyMore = 1.5;

// The length of a probe in seconds, and the fractions of the time that go to probes.
constexpr double kProbeSeconds = 0.010;
constexpr double kRoutineProbeRate = 0.01;  // This rate is for all the jobs of a GPU together.
constexpr double kUrgentProbeRate = 0.1;
constexpr double kDemandError = 0.05;

// An integral controller sets a job's time for catching up. These are its gain, for each second, and the most that a
// job is taken to get beyond its due, which keeps one wrong estimate from undoing the controller's state.
constexpr double kCatchUpGain = 3;
constexpr double kMaxSurplus = 0.1;

// The ranks of a job that uses time windows all launch in the first part of each such period of wall-clock time.
constexpr Duration kWindowPeriod = 200ms;

bool is_in_window(double fraction, Time wall) {
  return wall.time_since_epoch() % kWindowPeriod < fraction * kWindowPeriod;
}

bool is_overdue(const SharingJob& job, SteadyTime now) {
  return !job.holds() && now - job.slice_ended_at >= kMaxWaitDuration;
}

bool is_within_strict_limit(const SharingJob& job, SteadyTime now, Time wall) {
  const bool holds = job.holds();
  return is_overdue(job, now) || std::ranges::all_of(job.gpu_shares, [&](const GpuShare& gpu_share) {
           if (!gpu_share.strict) return true;
           if (job.uses_time_windows()) return is_in_window(gpu_share.weight, wall);
           return gpu_share.balance > (holds ? -kOverrunSeconds : 0);
         });
}

bool is_far_ahead(const Occupant& own, const GpuShare& other) {
  return (own.gpu_share->virtual_time - other.virtual_time) * own.gpu_share->weight >
         (own.job->holds() ? 2 : 1) * kOverrunSeconds;
}

// Returns whether the job keeps running during other jobs' probes. Shutting the gates of such a job could
// strand a collective, unseen.
bool runs_through_probes(const SharingJob& job) {
  return !job.is_time_sliced && (job.uses_time_windows() || job.is_gang());
}

// Returns a job's key in the queue for a GPU's time slice, where the least key goes first. The holder stays first
// until it is some way past its due.
double queue_key_of(const SharingJob& job, const GpuShare& gpu_share) {
  return gpu_share.virtual_time - (job.holds() ? overrun_of(job) / gpu_share.weight : 0);
}

// Returns the least key in each GPU's queue, by the GPU's UUID.
std::map<std::string, double> first_queue_keys(const std::vector<SharingJob*>& jobs) {
  std::map<std::string, double> keys;
  for (const SharingJob* job : jobs) {
    for (const GpuShare& gpu_share : job->gpu_shares) {
      if (!job->is_time_sliced || !gpu_share.competes()) continue;
      double& first = keys.try_emplace(gpu_share.uuid, queue_key_of(*job, gpu_share)).first->second;
      first = std::min(first, queue_key_of(*job, gpu_share));
    }
  }
  return keys;
}

// Returns how far the job's key is from the least key, on the GPU where that is furthest.
double distance_from_first(const SharingJob& job, const std::map<std::string, double>& first_queue_keys) {
  double distance = 0;
  for (const GpuShare& gpu_share : job.gpu_shares) {
    if (gpu_share.competes())
      distance = std::max(distance, queue_key_of(job, gpu_share) - first_queue_keys.at(gpu_share.uuid));
  }
  return distance;
}

void on_request(SharingJob& job, Process& process, const share::Request& request, SteadyTime now) {
  const bool was_idle = !job.competes() && !job.is_draining();
  // An old request may be repeated after its time slice has come and gone.
  if (std::exchange(process.request, request.number) != request.number || !request.wants) {
    process.wants = request.wants;
    process.gate = Gate::shut;
  }
  process.draining = request.busy;
  if (was_idle) job.slice_ended_at = now;
  job.woke |= was_idle;
}

}  // namespace

void TimeSlicer::add_job(const AttemptKey& key, const std::vector<DeviceGrant>& shares, bool spans_nodes) {
  const auto [entry, is_new] = jobs_.try_emplace(key, SharingJob{.spans_nodes = spans_nodes});
  if (!is_new) return;
  SharingJob& job = entry->second;
  for (const DeviceGrant& each : shares) job.gpu_shares.push_back({each.uuid, each.compute, each.strict});
  for (GpuShare& gpu_share : job.gpu_shares) {
    gpus_[gpu_share.uuid].push_back({&job, &gpu_share});
    assign_weights(gpus_[gpu_share.uuid]);
  }
}

void TimeSlicer::remove_job(const AttemptKey& key) {
  const auto entry = jobs_.extract(key);
  if (!entry) return;
  for (const GpuShare& gpu_share : entry.mapped().gpu_shares) {
    std::erase_if(gpus_.at(gpu_share.uuid), [&](const Occupant& each) { return each.gpu_share == &gpu_share; });
    assign_weights(gpus_.at(gpu_share.uuid));
  }
}

bool TimeSlicer::on_message(const AttemptKey& key, ClientId client, const share::Message& message, SteadyTime now) {
  using Kind = share::Request::Kind;
  SharingJob& job = jobs_.at(key);
  if (!share::is_valid_message(message, job.gpu_shares.size())) return false;
  if (share::kind_of(message) == Kind::usage) {
    auto usage = std::bit_cast<share::Usage>(message);
    // A job that uses time windows does not have the GPU to itself at this gate, which only keeps its queue short.
    if (job.uses_time_windows() && usage.gate == Gate::turn) usage.gate = Gate::counted;
    Process& process = job.gpu_shares[usage.share].processes[client];
    process.reports = true;
    process.load.add(usage);
    return true;
  }
  const auto request = std::bit_cast<share::Request>(message);
  if (request.kind == Kind::measure) return true;
  charge_until(now);
  Process& process = job.gpu_shares[request.share].processes[client];
  if (request.kind == Kind::turn) on_request(job, process, request, now);
  if (request.kind == Kind::backlog) process.backlog = static_cast<int>(std::min(request.number, 0xffffU));
  job.quiescing.heard_at = now;
  return true;
}

void TimeSlicer::on_gone(const AttemptKey& key, ClientId client, SteadyTime now) {
  charge_until(now);
  for (GpuShare& gpu_share : jobs_.at(key).gpu_shares) gpu_share.processes.erase(client);
}

void TimeSlicer::charge_until(SteadyTime now) {
  const double seconds = std::chrono::duration<double>(now - std::exchange(charged_at_, now).value_or(now)).count();
  for (const auto& [uuid, gpu] : gpus_) charge(gpu, seconds, now);
  for (auto& [key, job] : jobs_) {
    if (job.is_time_sliced || !job.holds() || !job.reports()) continue;
    earn_probes(job, seconds);
    earn_catching_up(job, seconds);
  }
}

// Returns whether another job of the share's GPU has had more time for its weight.
bool TimeSlicer::is_behind(const GpuShare& gpu_share) const {
  const auto received = [](const GpuShare& each) {
    const GpuShare::Estimate estimate = each.estimate();
    return std::min(estimate.received, estimate.demand) / each.weight;
  };
  return std::ranges::any_of(gpus_.at(gpu_share.uuid), [&](const Occupant& each) {
    if (!each.gpu_share->wants() ||
        (each.gpu_share->virtual_time - gpu_share.virtual_time) * gpu_share.weight <= kOverrunSeconds)
      return false;
    // Estimates err, so of two jobs that get the same for their weights one always drifts behind.
    return each.job->is_time_sliced || received(*each.gpu_share) > kClearlyMore * received(gpu_share);
  });
}

// Returns whether another job would keep the GPU busy. The driver gives such a neighbour half of the time.
bool TimeSlicer::has_saturating_neighbour(const GpuShare& gpu_share) const {
  return std::ranges::any_of(gpus_.at(gpu_share.uuid), [&](const Occupant& each) {
    return each.gpu_share != &gpu_share && each.job->saturates && each.wants_more();
  });
}

void TimeSlicer::earn_probes(SharingJob& job, double seconds) const {
  double rate = 0;
  for (const GpuShare& gpu_share : job.gpu_shares) {
    if (!gpu_share.competes()) continue;
    const GpuShare::Estimate estimate = gpu_share.estimate();
    const auto beside =
        std::ranges::count_if(gpus_.at(gpu_share.uuid), [](const Occupant& each) { return !each.job->is_time_sliced; });
    rate = std::max(rate, kRoutineProbeRate / static_cast<double>(beside));
    const bool has_sped_up = estimate.demand < kLightBelow && estimate.speed() > kChangedAbove;
    if (!estimate.complete || estimate.doubtful || has_sped_up) rate = std::max(rate, kUrgentProbeRate);
    // A job that is slowed this much waits for each kernel, so it has no queue with which to catch up.
    const bool is_slowed = estimate.speed() < (job.catch_up_rate > kDemandError ? kHasNoQueueBelow : kSlowedBelow);
    if (is_slowed && is_behind(gpu_share)) rate = std::max(rate, std::min(estimate.demand, 1.0) - kDemandError);
  }
  const double spent = job.is_alone && !job.catches_up ? seconds : 0;
  job.probe_credit = std::clamp(job.probe_credit + seconds * rate - spent, 0.0, 2 * kProbeSeconds);
}

// Updates the job's credit for catching up. Its gaps go unused while it catches up, so it earns no more than it
// needs to get its percentage, or its demand.
void TimeSlicer::earn_catching_up(SharingJob& job, double seconds) const {
  double shortfall = -kMaxSurplus;
  double most = 0;
  for (const GpuShare& gpu_share : job.gpu_shares) {
    if (!gpu_share.competes()) continue;
    const GpuShare::Estimate estimate = gpu_share.estimate();
    const double demand = std::min(estimate.demand, 1.0);
    most = std::max(most, demand - kDemandError);
    const bool has_queue = estimate.complete && demand > 0.5 && estimate.speed() >= kHasNoQueueBelow;
    if (!has_queue || !is_behind(gpu_share) || !has_saturating_neighbour(gpu_share)) continue;
    // A job that works off a queue in its probes launches little in them, so its speed can seem higher than it is.
    const double received = std::min(estimate.received, (1 + job.catch_up_rate) / 2);
    shortfall = std::max(shortfall, std::min(gpu_share.weight + kDemandError, kFullSpeed * demand) - received);
  }
  job.catch_up_rate = std::clamp(job.catch_up_rate + kCatchUpGain * shortfall * seconds, 0.0, most);
  const double earned = seconds * job.catch_up_rate - (job.is_alone ? seconds : 0);
  job.catch_up_credit = std::clamp(job.catch_up_credit + earned, 0.0, 2 * kProbeSeconds);
}

// Marks a GPU's shares as contested if a strict share is active, or if several are active and one of them reserves
// time.
void TimeSlicer::find_contests(SteadyTime now) {
  for (const auto& [uuid, gpu] : gpus_) {
    int contenders = 0;
    bool reserves = false;
    bool strict = false;
    for (const auto& [job, gpu_share] : gpu) {
      if (gpu_share->active_at < now - kContendsFor) continue;
      ++contenders;
      reserves |= gpu_share->compute.value > 0;
      strict |= gpu_share->strict;
    }
    for (const auto& [job, gpu_share] : gpu) gpu_share->contested = strict || (reserves && contenders > 1);
  }
}

// Decides whether the job gets time slices or runs beside the others, and whether it is due a probe.
void TimeSlicer::classify(SharingJob& job, SteadyTime now) {
  double measured_demand = 0;
  bool complete = true;
  bool needs_time_slices = false;
  for (const GpuShare& gpu_share : job.gpu_shares) {
    if (!gpu_share.competes()) continue;
    const GpuShare::Estimate estimate = gpu_share.estimate();
    measured_demand = std::max(measured_demand, estimate.measured_demand);
    complete &= estimate.complete;
    needs_time_slices |= gpu_share.strict || (!job.is_time_sliced && estimate.speed() < kGangSlowedBelow);
  }
  if (!job.reports() || measured_demand > kSaturatingAbove) job.saturates = true;
  if (complete && measured_demand < kLightBelow) job.saturates = false;
  if (needs_time_slices && job.gpu_shares.size() > 1) job.time_sliced_until = now + kGangRetryAfter;
  // The library of the first release cannot quiesce, so a collective of such a job stays stranded for as long as the
  // job is held back.
  const auto rests = [](const GpuShare& gpu_share) { return gpu_share.competes() && !gpu_share.is_draining(); };
  job.cannot_quiesce |= !job.reports() && job.is_draining() && now - job.slice_ended_at >= kDrainTimeout &&
                        std::ranges::any_of(job.gpu_shares, rests);

  const bool is_time_sliced = !job.uses_time_windows() && (job.saturates || now < job.time_sliced_until);
  if (std::exchange(job.is_time_sliced, is_time_sliced) != is_time_sliced) {
    // The job has changed, so what was measured no longer describes it.
    for (GpuShare& gpu_share : job.gpu_shares) {
      for (auto& [id, process] : gpu_share.processes) process.load = {};
    }
    job.probe_credit = is_time_sliced ? 0 : kProbeSeconds;
  }
  const auto is_due = [](double credit, bool has_begun) { return has_begun ? credit > 0 : credit >= kProbeSeconds; };
  const bool is_measured = is_due(job.probe_credit, job.probing && !job.catches_up);
  job.catches_up = !is_measured && is_due(job.catch_up_credit, job.probing);
  job.probing = !is_time_sliced && job.reports() && (is_measured || job.catches_up);
  job.is_alone &= job.probing && job.holds();
}

TimeSlicer::Owners TimeSlicer::choose_owners(const std::vector<SharingJob*>& eligible, SteadyTime now) {
  enum class Priority : std::uint8_t { overdue, probe_under_way, probe, time_slice };
  std::vector<std::tuple<Priority, double, SharingJob*>> candidates;
  const std::map<std::string, double> keys = first_queue_keys(eligible);
  for (SharingJob* job : eligible) {
    if (job->is_time_sliced) {
      candidates.emplace_back(is_overdue(*job, now) ? Priority::overdue : Priority::time_slice,
                              distance_from_first(*job, keys), job);
    } else if (job->probing && job->holds()) {
      candidates.emplace_back(job->is_alone ? Priority::probe_under_way : Priority::probe, 0, job);
    }
  }
  std::ranges::stable_sort(candidates, {}, [](const auto& each) { return std::pair(get<0>(each), get<1>(each)); });
  Owners owners;
  for (const auto& [priority, distance, job] : candidates) {
    const auto is_taken = [&](const GpuShare& gpu_share) {
      return gpu_share.competes() && owners.contains(gpu_share.uuid);
    };
    if (std::ranges::any_of(job->gpu_shares, is_taken)) continue;
    for (GpuShare& gpu_share : job->gpu_shares) {
      if (gpu_share.competes()) owners[gpu_share.uuid] = {job, &gpu_share};
    }
  }
  return owners;
}

// Returns whether the jobs that must make way for this one's time slice or probe have finished their work, or have
// had long enough to.
bool TimeSlicer::is_clear_for(const SharingJob& job, SteadyTime now) const {
  const auto is_in_the_way = [&](const Occupant& each) {
    const SharingJob& other = *each.job;
    if (&other == &job || (!other.is_time_sliced && (job.is_time_sliced || runs_through_probes(other)))) return false;
    // Until a gang has quiesced, a rank that is at rest may yet have to launch.
    if (other.is_gang() && !other.holds()) return other.is_draining() && now - other.slice_ended_at < kGangDrainTimeout;
    return each.gpu_share->holds() || (each.gpu_share->is_draining() && now - other.slice_ended_at < kDrainTimeout);
  };
  return std::ranges::none_of(job.gpu_shares, [&](const GpuShare& gpu_share) {
    return gpu_share.competes() && std::ranges::any_of(gpus_.at(gpu_share.uuid), is_in_the_way);
  });
}

// Returns the gate of a job that uses time windows, outside its probes. The driver gives it half of the time beside
// a saturating neighbour, so a window of twice its percentage gives it its due. After the window it runs on unless it
// is ahead.
Gate TimeSlicer::gate_by_window(SharingJob& job, Time wall) const {
  for (GpuShare& gpu_share : job.gpu_shares) {
    if (!gpu_share.competes() || is_in_window(2 * gpu_share.weight, wall)) continue;
    const auto is_owed = [&](const Occupant& other) {
      return other.wants_more() && is_far_ahead({&job, &gpu_share}, *other.gpu_share);
    };
    if (std::ranges::any_of(gpus_.at(gpu_share.uuid), is_owed)) return Gate::shut;
  }
  // The `turn` gate keeps the queue short. A long queue would run on after the window.
  return job.saturates ? Gate::turn : Gate::counted;
}

// Returns the gate of any other job that gets no time slices, outside its probes.
Gate TimeSlicer::gate_beside(SharingJob& job, const Owners& owners, SteadyTime now) const {
  bool is_strict_and_alone = true;
  for (GpuShare& gpu_share : job.gpu_shares) {
    if (!gpu_share.competes()) continue;
    is_strict_and_alone &= gpu_share.strict &&
                           std::ranges::count_if(gpus_.at(gpu_share.uuid), &GpuShare::wants, &Occupant::gpu_share) == 1;
    const auto owner = owners.find(gpu_share.uuid);
    if (owner == owners.end() || owner->second.job == &job) continue;
    if (!owner->second.job->is_time_sliced) {
      if (!runs_through_probes(job)) return Gate::shut;
    } else if (is_far_ahead({&job, &gpu_share}, *owner->second.gpu_share) && !is_overdue(job, now)) {
      if (!job.is_gang()) return Gate::shut;
      job.time_sliced_until = now + kGangRetryAfter;
    }
  }
  // A strict job that is alone is measured all the time, which costs nobody else anything and keeps its charge
  // exact.
  return is_strict_and_alone ? Gate::probe : Gate::counted;
}

std::vector<GateCommand> TimeSlicer::decide(SteadyTime now, Time wall) {
  charge_until(now);
  find_contests(now);
  std::vector<GateCommand> commands;
  std::vector<SharingJob*> eligible;
  for (auto& [key, job] : jobs_) {
    job.set_gates(Gate::open, false, commands);
    if (job.holds()) {
      job.slice_ended_at = now;
      job.quiescing = {.heard_at = now};
    }
    if (!job.competes()) continue;
    classify(job, now);
    if (is_within_strict_limit(job, now, wall)) {
      eligible.push_back(&job);
    } else {
      job.set_gates(Gate::shut, true, commands);
    }
  }

  const Owners owners = choose_owners(eligible, now);
  const auto is_owner = [&](const SharingJob* job) {
    return std::ranges::any_of(owners, [&](const auto& each) { return each.second.job == job; });
  };
  for (SharingJob* job : eligible) {
    if (is_owner(job)) continue;
    job->is_alone = false;
    Gate gate = Gate::shut;
    if (!job->is_time_sliced)
      gate = job->uses_time_windows() ? gate_by_window(*job, wall) : gate_beside(*job, owners, now);
    job->set_gates(gate, true, commands);
  }
  for (SharingJob* job : eligible) {
    if (!is_owner(job)) continue;
    // A job that wakes with time owed to it, as a service does at a request, starts while the last time slice's work
    // drains.
    const bool starts_at_once = job->is_time_sliced && (job->holds() || (job->woke && !job->is_gang()));
    if (!starts_at_once && !is_clear_for(*job, now)) continue;
    job->is_alone = !job->is_time_sliced;
    // The `probe` gate keeps the job's queue short. A job that catches up must go on launching while it works its
    // queue off.
    const Gate alone = job->catches_up && !job->uses_time_windows() ? Gate::counted : Gate::probe;
    job->set_gates(job->is_time_sliced ? Gate::turn : alone, true, commands);
  }
  for (auto& [key, job] : jobs_) {
    job.woke = false;
    if (job.is_time_sliced && job.is_gang() && !job.holds()) job.quiesce(now, commands);
  }
  return commands;
}

std::optional<Duration> TimeSlicer::next_decision() const {
  std::optional<Duration> wait;
  for (const auto& [key, job] : jobs_) {
    if (job.is_gang() && job.is_draining()) return 1ms;
    if (std::ranges::any_of(job.gpu_shares, &GpuShare::contested)) wait = 2ms;
  }
  return wait;
}

}  // namespace inspan::shares
