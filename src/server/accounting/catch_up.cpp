#include "server/accounting/catch_up.h"

#include <algorithm>

#include "server/accounting/entries.h"
#include "server/store/price_intervals.h"
#include "server/store/runs.h"
#include "server/store/samples.h"

namespace inspan::accounting {
namespace {

using store::Database;

constexpr int kAttemptsPerTransaction = 2000;
// The ledger is further ahead of the present than this only after a wrong clock has been set back. Recording then
// continues from the present.
constexpr Duration kMaxLead = std::chrono::hours(1);
constexpr double kMilliwattsInKilowatt = 1e6;

// Calls `visit` with each hour that the span touches, the span's range within that hour, and the fraction of the span
// that this range is.
template <class Visit>
void each_hour(const TimeRange& span, Visit visit) {
  Time hour = start_of(span.first, kHour);
  do {
    visit(hour, TimeRange{std::max(span.first, hour), std::min(span.last, hour + kHour)},
          span.part_within(hour, hour + kHour));
    hour += kHour;
  } while (hour < span.last);
}

// Builds the entries that one attempt adds to the ledger, one for each hour.
class AttemptUsage {
 public:
  AttemptUsage(const Submission& submission, const Attempt& attempt)
      : submission_(submission),
        attempt_(attempt),
        granted_(in_units(attempt.grant.gpus(), attempt.grant.cpus, attempt.grant.memory)),
        price_(in_dollars(attempt.grant.price.value_or(Microdollars{}))) {}

  void add_grant(const TimeRange& span) {
    const double hours = in_hours(span.last - span.first);
    const Requested asked = requested_of(submission_.spec.group_of(attempt_.key.job).resources, attempt_.grant);
    const ByResource<double> requested = in_units(asked.gpus, asked.cpus, asked.memory);
    UsageTotals tally{.job_hours = hours, .cost = price_ * hours};
    for (std::size_t resource = 0; resource < granted_.size(); ++resource)
      tally.of[resource] = {requested[resource] * hours, granted_[resource] * hours};
    std::vector<GpuHours> gpus;
    gpus.reserve(attempt_.grant.devices.size());
    for (const DeviceGrant& device : attempt_.grant.devices)
      gpus.push_back({static_cast<double>(device.index), part_of(device) * hours});
    spread(span, tally, gpus, 1);
  }

  // Adds the part of a sample that is after `sampled_until`. The node's clock may be off, so the sample's times are
  // clamped to the range that is being recorded.
  void add_sample(const Sample& sample, Time sampled_until, const TimeRange& recorded) {
    const auto hours_of = [](const Measurement& level, double unit, double granted) {
      const double hours = in_hours(level.covers);
      const double used = level.mean / unit;
      return ResourceHours{
          .used = used * hours, .measured = granted * hours, .unused = std::max(granted - used, 0.0) * hours};
    };
    UsageTotals tally;
    if (sample.cpu) tally.of[kCpus] = hours_of(*sample.cpu, 1000, granted_[kCpus]);
    if (sample.memory)
      tally.of[kMemory] = hours_of(*sample.memory, static_cast<double>(kGigabyte.value), granted_[kMemory]);
    std::vector<GpuHours> gpus;
    for (const DeviceGrant& device : attempt_.grant.devices) {
      const auto gpu = std::ranges::find(sample.gpus, device.index, &GpuSample::index);
      if (gpu == sample.gpus.end()) continue;
      if (const std::optional<Measurement>& power = gpu->power) {
        tally.energy_kwh += power->mean / kMilliwattsInKilowatt * in_hours(power->covers);
        tally.power_measured += part_of(device) * in_hours(power->covers);
      }
      if (!gpu->utilization) continue;
      const ResourceHours own = hours_of(*gpu->utilization, 100, part_of(device));
      add_to(tally.of[kGpus], own);
      const SmHours sm = sm_hours_of(*gpu);
      tally.sm_measured += part_of(device) * sm.measured;
      gpus.push_back(
          {.index = static_cast<double>(device.index), .measured = own.measured, .unused = own.unused, .sm = sm});
    }
    if (granted_[kGpus] > 0) tally.unused_cost = price_ * tally.of[kGpus].unused / granted_[kGpus];
    // Samples are merged as they age, so a part of this one may have been recorded already.
    const TimeRange span{sample.time - sample.span, sample.time};
    const auto moved = [&](Time time) { return std::clamp(time, recorded.first, recorded.last); };
    spread({moved(std::max(span.first, sampled_until)), moved(span.last)}, tally, gpus,
           span.part_within(sampled_until, Time::max()));
  }

  void move_to(std::vector<JobEntry>& all) {
    for (auto& [hour, entry] : entries_) all.push_back(std::move(entry));
  }

 private:
  static double part_of(const DeviceGrant& device) { return in_units(device.part, {}, {})[kGpus]; }

  void spread(const TimeRange& span, const UsageTotals& tally, const std::vector<GpuHours>& gpus, double factor) {
    each_hour(span, [&](Time hour, const TimeRange& time_range, double part) {
      const auto [found, is_new] = entries_.try_emplace(hour);
      JobEntry& entry = found->second;
      if (is_new)
        entry = {hour,
                 attempt_.key,
                 {submission_.project, submission_.user, attempt_.node, attempt_.fleet, submission_.name}};
      entry.time_range.include(time_range);
      add_to(entry.tally, tally, part * factor);
      add_gpus(entry.gpus, gpus, part * factor);
    });
  }

  const Submission& submission_;
  const Attempt& attempt_;
  ByResource<double> granted_;
  double price_;
  std::map<Time, JobEntry> entries_;
};

// Returns when an attempt ended according to its node, which may be long before the server heard of it. A slow clock on
// the node does not shorten the attempt.
Time end_of(const store::EndedAttempt& ended) {
  const Attempt& attempt = ended.attempt;
  const Time said = attempt.progress.ending->at;
  return std::min(std::max(said, attempt.assigned_at + (said - attempt.progress.started_at.value_or(said))),
                  ended.heard_at);
}

// One pass that brings the ledger up to date.
struct LedgerUpdater {
  Database& ledger;
  const Sources& sources;
  const CapacitySnapshot& snapshot;
  std::vector<JobEntry> entries;

  // Adds an attempt's grant and samples, from where the last pass stopped up to `until`.
  Result<> record_attempt(const Submission& submission, const Attempt& attempt, Time until) {
    const AttemptKey& key = attempt.key;
    Time booked_until = attempt.assigned_at;
    Time sampled_until;
    INSPAN_CHECK(ledger.each(
        "DELETE FROM live_attempts WHERE run = ? AND job = ? AND number = ? RETURNING booked_until, sampled_until",
        {key.run, key.job, key.number}, [&](const store::Row& row) {
          std::tie(booked_until, sampled_until) = std::pair(row.time(0), row.time(1));
          return Result<>();
        }));
    if (booked_until > snapshot.now + kMaxLead) booked_until = std::min(until, snapshot.now);
    until = std::max(until, booked_until);
    AttemptUsage usage(submission, attempt);
    usage.add_grant({booked_until, until});
    INSPAN_TRY(samples, store::read_samples(sources.samples, key, sampled_until));
    // If the samples have expired or could not be stored, the summary in the attempt's exit status stands in for them.
    if (samples.empty() && sampled_until == Time() && !attempt.live() && attempt.progress.ending->used)
      samples.push_back(*attempt.progress.ending->used);
    for (const Sample& sample : samples)
      usage.add_sample(sample, sampled_until, {std::min(attempt.assigned_at, until), until});
    usage.move_to(entries);
    if (!attempt.live()) return {};
    return ledger.run("INSERT INTO live_attempts VALUES (?, ?, ?, ?, ?)",
                      {key.run, key.job, key.number, until, samples.empty() ? sampled_until : samples.back().time});
  }

  Result<> commit(const std::function<Result<>()>& work) {
    return ledger.transaction(
        [&] { return work().and_then([&] { return add_jobs(ledger, std::exchange(entries, {})); }); });
  }

  // Records the next batch of ended attempts, and advances `ending` past them.
  Result<> record_ended_batch(std::int64_t& ending) {
    INSPAN_TRY(batch, store::ended_attempts_after(sources.state, ending, kAttemptsPerTransaction));
    Run run;
    for (const store::EndedAttempt& each : batch) {
      if (!run.submission || run.id() != each.attempt.key.run) {
        INSPAN_TRY(loaded, store::load_run(sources.state, each.attempt.key.run));
        run = std::move(loaded);
      }
      INSPAN_CHECK(record_attempt(*run.submission, each.attempt, end_of(each)));
      ending = each.ending;
    }
    return ledger.run("UPDATE progress SET ending = ?", {ending});
  }

  // Records the live attempts of a batch of runs, and removes those runs from the list.
  Result<> record_live_batch(std::vector<RunId>& runs) {
    for (; !runs.empty() && std::ssize(entries) < kAttemptsPerTransaction; runs.pop_back()) {
      INSPAN_TRY(run, store::load_run(sources.state, runs.back()));
      for (const Attempt& attempt : run.jobs) {
        // An attempt that has exited and is only delivering its results is recorded, up to its exit, once it has ended.
        if (attempt.live() && !attempt.progress.exit)
          INSPAN_CHECK(record_attempt(*run.submission, attempt, snapshot.now));
      }
    }
    return {};
  }

  Result<> record_jobs() {
    INSPAN_TRY(last, store::last_ending(sources.state));
    INSPAN_TRY(taken, last_recorded_ending(ledger));
    // The ledger is ahead only if the state database has been restored from a backup.
    if (taken > last) INSPAN_CHECK(ledger.run("UPDATE progress SET ending = ?", {last}));
    for (std::int64_t ending = taken; ending < last;) INSPAN_CHECK(commit([&] { return record_ended_batch(ending); }));
    auto live = store::live_run_ids(sources.state);
    INSPAN_CHECK(live);
    while (!live->empty()) INSPAN_CHECK(commit([&] { return record_live_batch(*live); }));
    return {};
  }

  // Records a node's capacity and cost over a span. The way its capacity is divided now is assumed for the whole span.
  Result<> record_interval(const store::PriceInterval& interval, const TimeRange& span, bool was_served) {
    if (span.last <= span.first) return {};
    const ByResource<double> totals = in_units(interval.gpus, interval.cpus, interval.memory);
    const auto node_capacity = snapshot.nodes.find(interval.node);
    CapacityTotals rate{.bill = in_dollars(interval.price)};
    for (std::size_t resource = 0; resource < totals.size(); ++resource) {
      CapacityParts& parts = rate.of[resource];
      if (node_capacity != snapshot.nodes.end() && totals[resource] > 0) {
        parts = node_capacity->second.parts[resource];
        if (!was_served)
          parts = {.unhealthy = std::max(totals[resource] - node_capacity->second.granted[resource], 0.0)};
      }
      parts.total = totals[resource];
    }
    Result<> outcome;
    each_hour(span, [&](Time hour, const TimeRange& time_range, double /*unused*/) {
      NodeEntry entry{hour, interval.node, time_range};
      add_to(entry.supply, rate, in_hours(time_range.last - time_range.first));
      if (outcome) outcome = add_node(ledger, std::move(entry));
    });
    return outcome;
  }

  Result<> record_nodes() {
    std::int64_t known = 0;
    Time since;
    INSPAN_CHECK(ledger.each("SELECT spell, nodes_until FROM progress", {}, [&](const store::Row& row) {
      std::tie(known, since) = std::pair(row.number(0), row.time(1));
      return Result<>();
    }));
    if (since > snapshot.now + kMaxLead) since = snapshot.now;
    const Time until = std::max(since, snapshot.now);
    INSPAN_TRY(intervals, store::price_intervals_after(sources.state, since, known));
    std::int64_t newest = known;
    for (const store::DatedPriceInterval& each : intervals) {
      const TimeRange span{std::max({each.began, each.id > known ? Time() : since, until - kLedgerRetention}),
                           std::min(each.ended, until)};
      INSPAN_CHECK(record_interval(each.interval, {span.first, std::min(span.last, snapshot.serving_since)}, false));
      INSPAN_CHECK(record_interval(each.interval, {std::max(span.first, snapshot.serving_since), span.last}, true));
      newest = std::max(newest, each.id);
    }
    return ledger.run("UPDATE progress SET spell = ?, nodes_until = ?", {newest, until});
  }
};

}  // namespace

Result<std::int64_t> last_recorded_ending(Database& ledger) {
  return ledger.number("SELECT ending FROM progress").map([](const auto& ending) { return ending.value_or(0); });
}

Result<> catch_up(Database& ledger, const Sources& sources, const CapacitySnapshot& snapshot) {
  LedgerUpdater updater{ledger, sources, snapshot};
  INSPAN_CHECK(sources.state.transaction([&] {
    return updater.commit([&] { return updater.record_nodes(); }).and_then([&] { return updater.record_jobs(); });
  }));
  for (bool more = true; more;)
    INSPAN_CHECK(ledger.transaction([&] {
      return compact_ledger(ledger, std::min(snapshot.now, snapshot.trusted_now)).map([&](bool left) { more = left; });
    }));
  return {};
}

}  // namespace inspan::accounting
