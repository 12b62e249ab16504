#include "server/accounting/booking.h"

#include <algorithm>

#include "server/accounting/entries.h"
#include "server/store/price_intervals.h"
#include "server/store/runs.h"
#include "server/store/samples.h"

namespace inspan::accounting {
namespace {

using store::Database;

constexpr int kAtOnce = 2000;
// The ledger is further ahead of the present than this only after a wrong clock has been set back. Recording then
// continues from the present.
constexpr Duration kMaxLead = std::chrono::hours(1);
constexpr double kMilliwattsInKilowatt = 1e6;

// Calls `visit` with each hour that the span touches, the span's range within that hour, and the fraction of the span
// that this range is.
template <class Visit>
void each_hour(const Extent& span, Visit visit) {
  Time hour = start_of(span.first, kHour);
  do {
    visit(hour, Extent{std::max(span.first, hour), std::min(span.last, hour + kHour)},
          span.part_within(hour, hour + kHour));
    hour += kHour;
  } while (hour < span.last);
}

// Builds the entries that one attempt adds to the ledger, one for each hour.
class Posting {
 public:
  Posting(const Submission& submission, const Attempt& attempt)
      : submission_(submission),
        attempt_(attempt),
        granted_(in_units(attempt.grant.gpus(), attempt.grant.cpus, attempt.grant.memory)),
        price_(in_dollars(attempt.grant.price.value_or(Microdollars{}))) {}

  void add_grant(const Extent& span) {
    const double hours = in_hours(span.last - span.first);
    const Requested asked = requested_of(submission_.spec.group_of(attempt_.key.job).resources, attempt_.grant);
    const ByResource<double> requested = in_units(asked.gpus, asked.cpus, asked.memory);
    Tally tally{.job_hours = hours, .cost = price_ * hours};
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
  void add_sample(const Sample& sample, Time sampled_until, const Extent& booked) {
    const auto hours_of = [](const Level& level, double unit, double granted) {
      const double hours = in_hours(level.covers);
      const double used = level.mean / unit;
      return Hours{.used = used * hours, .measured = granted * hours, .unused = std::max(granted - used, 0.0) * hours};
    };
    Tally tally;
    if (sample.cpu) tally.of[kCpus] = hours_of(*sample.cpu, 1000, granted_[kCpus]);
    if (sample.memory)
      tally.of[kMemory] = hours_of(*sample.memory, static_cast<double>(kGigabyte.value), granted_[kMemory]);
    std::vector<GpuHours> gpus;
    for (const DeviceGrant& device : attempt_.grant.devices) {
      const auto gpu = std::ranges::find(sample.gpus, device.index, &GpuSample::index);
      if (gpu == sample.gpus.end()) continue;
      if (const std::optional<Level>& power = gpu->power) {
        tally.energy_kwh += power->mean / kMilliwattsInKilowatt * in_hours(power->covers);
        tally.power_measured += part_of(device) * in_hours(power->covers);
      }
      if (!gpu->utilization) continue;
      const Hours own = hours_of(*gpu->utilization, 100, part_of(device));
      add_to(tally.of[kGpus], own);
      const SmHours sm = sm_hours_of(*gpu);
      tally.sm_measured += part_of(device) * sm.measured;
      gpus.push_back(
          {.index = static_cast<double>(device.index), .measured = own.measured, .unused = own.unused, .sm = sm});
    }
    if (granted_[kGpus] > 0) tally.unused_cost = price_ * tally.of[kGpus].unused / granted_[kGpus];
    // Samples are merged as they age, so a part of this one may have been recorded already.
    const Extent span{sample.time - sample.span, sample.time};
    const auto moved = [&](Time time) { return std::clamp(time, booked.first, booked.last); };
    spread({moved(std::max(span.first, sampled_until)), moved(span.last)}, tally, gpus,
           span.part_within(sampled_until, Time::max()));
  }

  void move_to(std::vector<JobEntry>& all) {
    for (auto& [hour, entry] : entries_) all.push_back(std::move(entry));
  }

 private:
  static double part_of(const DeviceGrant& device) { return in_units(device.part, {}, {})[kGpus]; }

  void spread(const Extent& span, const Tally& tally, const std::vector<GpuHours>& gpus, double factor) {
    each_hour(span, [&](Time hour, const Extent& extent, double part) {
      const auto [found, is_new] = entries_.try_emplace(hour);
      JobEntry& entry = found->second;
      if (is_new)
        entry = {hour,
                 attempt_.key,
                 {submission_.project, submission_.user, attempt_.node, attempt_.fleet, submission_.name}};
      entry.extent.include(extent);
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
struct Booking {
  Database& ledger;
  const Sources& sources;
  const Moment& moment;
  std::vector<JobEntry> entries;

  // Adds an attempt's grant and samples, from where the last pass stopped up to `until`.
  Result<> book(const Submission& submission, const Attempt& attempt, Time until) {
    const AttemptKey& key = attempt.key;
    Time booked_until = attempt.assigned_at;
    Time sampled_until;
    INSPAN_CHECK(ledger.each(
        "DELETE FROM live_attempts WHERE run = ? AND job = ? AND number = ? RETURNING booked_until, sampled_until",
        {key.run, key.job, key.number}, [&](const store::Row& row) {
          std::tie(booked_until, sampled_until) = std::pair(row.time(0), row.time(1));
          return Result<>();
        }));
    if (booked_until > moment.now + kMaxLead) booked_until = std::min(until, moment.now);
    until = std::max(until, booked_until);
    Posting posting(submission, attempt);
    posting.add_grant({booked_until, until});
    INSPAN_TRY(samples, store::read_samples(sources.samples, key, sampled_until));
    // If the samples have expired or could not be stored, the summary in the attempt's exit status stands in for them.
    if (samples.empty() && sampled_until == Time() && !attempt.live() && attempt.progress.ending->used)
      samples.push_back(*attempt.progress.ending->used);
    for (const Sample& sample : samples)
      posting.add_sample(sample, sampled_until, {std::min(attempt.assigned_at, until), until});
    posting.move_to(entries);
    if (!attempt.live()) return {};
    return ledger.run("INSERT INTO live_attempts VALUES (?, ?, ?, ?, ?)",
                      {key.run, key.job, key.number, until, samples.empty() ? sampled_until : samples.back().time});
  }

  Result<> commit(const std::function<Result<>()>& work) {
    return ledger.transaction(
        [&] { return work().and_then([&] { return add_jobs(ledger, std::exchange(entries, {})); }); });
  }

  // Records the next batch of ended attempts, and advances `ending` past them.
  Result<> book_some_endings(std::int64_t& ending) {
    INSPAN_TRY(batch, store::endings_after(sources.state, ending, kAtOnce));
    Run run;
    for (const store::EndedAttempt& each : batch) {
      if (!run.submission || run.id() != each.attempt.key.run) {
        INSPAN_TRY(loaded, store::load_run(sources.state, each.attempt.key.run));
        run = std::move(loaded);
      }
      INSPAN_CHECK(book(*run.submission, each.attempt, end_of(each)));
      ending = each.ending;
    }
    return ledger.run("UPDATE progress SET ending = ?", {ending});
  }

  // Records the live attempts of a batch of runs, and removes those runs from the list.
  Result<> book_some_live(std::vector<RunId>& runs) {
    for (; !runs.empty() && std::ssize(entries) < kAtOnce; runs.pop_back()) {
      INSPAN_TRY(run, store::load_run(sources.state, runs.back()));
      for (const Attempt& attempt : run.jobs) {
        // An attempt that has exited and is only delivering its results is recorded, up to its exit, once it has ended.
        if (attempt.live() && !attempt.progress.exit) INSPAN_CHECK(book(*run.submission, attempt, moment.now));
      }
    }
    return {};
  }

  Result<> book_jobs() {
    INSPAN_TRY(last, store::last_ending(sources.state));
    INSPAN_TRY(taken, booked_ending(ledger));
    // The ledger is ahead only if the state database has been restored from a backup.
    if (taken > last) INSPAN_CHECK(ledger.run("UPDATE progress SET ending = ?", {last}));
    for (std::int64_t ending = taken; ending < last;) INSPAN_CHECK(commit([&] { return book_some_endings(ending); }));
    auto live = store::live_run_ids(sources.state);
    INSPAN_CHECK(live);
    while (!live->empty()) INSPAN_CHECK(commit([&] { return book_some_live(*live); }));
    return {};
  }

  // Records a node's capacity and cost over a span. The way its capacity is divided now is assumed for the whole span.
  Result<> book_spell(const store::Spell& spell, const Extent& span, bool was_served) {
    if (span.last <= span.first) return {};
    const ByResource<double> totals = in_units(spell.gpus, spell.cpus, spell.memory);
    const auto standing = moment.nodes.find(spell.node);
    Supply rate{.bill = in_dollars(spell.price)};
    for (std::size_t resource = 0; resource < totals.size(); ++resource) {
      Parts& parts = rate.of[resource];
      if (standing != moment.nodes.end() && totals[resource] > 0) {
        parts = standing->second.parts[resource];
        if (!was_served) parts = {.unhealthy = std::max(totals[resource] - standing->second.granted[resource], 0.0)};
      }
      parts.total = totals[resource];
    }
    Result<> outcome;
    each_hour(span, [&](Time hour, const Extent& extent, double /*unused*/) {
      NodeEntry entry{hour, spell.node, extent};
      add_to(entry.supply, rate, in_hours(extent.last - extent.first));
      if (outcome) outcome = add_node(ledger, std::move(entry));
    });
    return outcome;
  }

  Result<> book_nodes() {
    std::int64_t known = 0;
    Time since;
    INSPAN_CHECK(ledger.each("SELECT spell, nodes_until FROM progress", {}, [&](const store::Row& row) {
      std::tie(known, since) = std::pair(row.number(0), row.time(1));
      return Result<>();
    }));
    if (since > moment.now + kMaxLead) since = moment.now;
    const Time until = std::max(since, moment.now);
    INSPAN_TRY(spells, store::spells_after(sources.state, since, known));
    std::int64_t newest = known;
    for (const store::DatedSpell& each : spells) {
      const Extent span{std::max({each.began, each.id > known ? Time() : since, until - kKeptFor}),
                        std::min(each.ended, until)};
      INSPAN_CHECK(book_spell(each.spell, {span.first, std::min(span.last, moment.serving_since)}, false));
      INSPAN_CHECK(book_spell(each.spell, {std::max(span.first, moment.serving_since), span.last}, true));
      newest = std::max(newest, each.id);
    }
    return ledger.run("UPDATE progress SET spell = ?, nodes_until = ?", {newest, until});
  }
};

}  // namespace

Result<std::int64_t> booked_ending(Database& ledger) {
  return ledger.number("SELECT ending FROM progress").map([](const auto& ending) { return ending.value_or(0); });
}

Result<> catch_up(Database& ledger, const Sources& sources, const Moment& moment) {
  Booking booking{ledger, sources, moment};
  INSPAN_CHECK(sources.state.transaction([&] {
    return booking.commit([&] { return booking.book_nodes(); }).and_then([&] { return booking.book_jobs(); });
  }));
  for (bool more = true; more;)
    INSPAN_CHECK(ledger.transaction(
        [&] { return tidy(ledger, std::min(moment.now, moment.trusted_now)).map([&](bool left) { more = left; }); }));
  return {};
}

}  // namespace inspan::accounting
