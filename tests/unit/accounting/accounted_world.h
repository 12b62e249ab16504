// The ledger of a simulated cluster, with the real core and real databases.
#pragma once

#include "core/control/nodes/capacity.h"
#include "server/accounting/catch_up.h"
#include "server/accounting/entries.h"
#include "server/accounting/report.h"
#include "server/accounting/rollup.h"
#include "server/store/runs.h"
#include "server/store/samples.h"
#include "server/store/schema.h"
#include "unit/renting/world.h"
#include "unit/stores.h"

namespace inspan::testing {

class AccountedWorld {
 public:
  explicit AccountedWorld(std::uint64_t seed) : world(usual_offers(), {.idempotent = true}, seed) {
    world.on_commit = [this](const Changes& changes) {
      ASSERT_TRUE(store::write(state, changes));
      for (const Attempt& attempt : changes.attempts) attempts[attempt.key] = attempt;
    };
  }

  // Each GPU is as many tens of percent busy as its index, and one job in five is never measured.
  void pass(Duration time) {
    world.pass(time);
    for (const auto& [key, attempt] : attempts) {
      Time& since = sampled.try_emplace(key, attempt.assigned_at).first->second;
      if (!attempt.live() || key.run.value() % 5 == 0 || since == world.now) continue;
      Sample sample{world.now, world.now - since};
      sample.cpu = constant_over(500, sample.span);
      for (const DeviceGrant& device : attempt.grant.devices) {
        sample.gpus.push_back({device.index, constant_over(std::int64_t{10} * device.index, sample.span)});
        if (add_activity) add_activity(key, sample.span, sample.gpus.back());
        used[world.run(key.run).submission->project] +=
            sample.gpus.back().utilization->mean / 100 * in_hours(sample.span);
      }
      since = world.now;
      ASSERT_TRUE(store::add_samples(samples, key, {sample}));
    }
  }

  void update_ledger() {
    const Result<> booked =
        accounting::catch_up(ledger, {state, samples}, {world.now, started, control::node_capacities(world.state)});
    ASSERT_TRUE(booked) << booked.error().message;
  }

  void roll_up_to(std::int64_t most_entries) { ASSERT_TRUE(accounting::roll_up_to(ledger, most_entries)); }

  api::UsageReport report(api::LedgerParams question, const std::optional<std::vector<std::string>>& projects = {}) {
    question.until = question.until.value_or(world.now + 1ms);
    return accounting::report(ledger, question, projects).value();
  }

  double granted(const std::string& project, Time since, Time until) const {
    double sum = 0;
    for (const auto& [key, attempt] : attempts) {
      const Time end = std::min(attempt.live() ? world.now : attempt.progress.ending->at, until);
      if (world.run(key.run).submission->project == project)
        sum += in_units(attempt.grant.gpus(), {}, {})[kGpus] *
               in_hours(std::max(end - std::max(attempt.assigned_at, since), {}));
    }
    return sum;
  }

  World world;
  Time started = world.now;
  std::map<std::string, double> used;
  std::function<void(const AttemptKey&, Duration span, GpuSample&)> add_activity;

 private:
  ScratchStore kept;
  store::Database state = kept.open(store::state_format(), store::OpenMode::write_unflushed).value();
  store::Database samples = kept.open(store::samples_format(), store::OpenMode::write_unflushed).value();
  store::Database ledger = kept.open(accounting::format(), store::OpenMode::write_unflushed).value();
  std::map<AttemptKey, Attempt> attempts;
  std::map<AttemptKey, Time> sampled;
};

}  // namespace inspan::testing
