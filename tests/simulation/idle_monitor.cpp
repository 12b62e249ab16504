// The watcher, which holds runs against the rules on idleness. Half of them are idle, and the others lose samples.
#include <algorithm>

#include "simulation/actions.h"
#include "simulation/checkers.h"

namespace inspan::simulation {
namespace {

using control::IdleDetector;
using control::IdleFinding;

// Once calm, everybody goes home.
bool is_idle(const World& world, const Run& run) {
  return run.id().value() % 2 == 1 || (world.calm && run.spec().dev);
}

void feed(World& world, IdleDetector& detector) {
  const Run& run = detector.run();
  const bool idle = is_idle(world, run);
  if (!idle) detector.on_output(world.step + 1, world.now);
  if (!idle && run.spec().dev) detector.on_presence(world.now);
  for (const Attempt& job : run.jobs) {
    const std::optional<Time> until = detector.sampled_until(job.key.job);
    if (!until || !world.processes_on(job.node).contains(job.key)) continue;
    Sample sample{world.now, world.now - std::max(*until, *job.progress.started_at)};
    if (sample.span <= Duration()) continue;
    for (const DeviceGrant& device : job.grant.devices) {
      const bool is_measured = idle || world.random.one_in(4);
      sample.gpus.push_back(
          {device.index, is_measured ? std::optional(constant_over(idle ? 0 : 100, sample.span)) : std::nullopt});
    }
    detector.on_sample(job.key.job, sample);
  }
}

void evaluate(World& world, IdleDetector& detector) {
  const std::optional<IdleFinding> finding = detector.evaluate(world.now);
  if (!finding) return;
  const Attempt& job = detector.run().jobs.front();
  // A jump of the clock moves the times only of those jobs that are live.
  const auto has_had_its_time = [&](const Attempt& each) {
    return each.live() && world.now >= each.assigned_at + kPatience;
  };
  const bool stops = finding->kind == IdleFinding::Kind::stop || finding->kind == IdleFinding::Kind::stalled;
  INSPAN_PROMISE(
      finding->kind == IdleFinding::Kind::clear ||
          (is_idle(world, detector.run()) && (!stops || std::ranges::any_of(detector.run().jobs, has_had_its_time))),
      "{} is in use, or has not had its time, and is found idle: {}", to_text(job.key), finding->message);
  if (stops) world.count(finding->kind == IdleFinding::Kind::stop ? "stopped as idle" : "stopped as stalled");
  world.letters.push_back({fmt::format("a finding on {}: {}", to_text(job.key), finding->message),
                           [key = job.key, finding, stops](World& later) {
                             if (stops) later.history.doomed.emplace(key.run, key.number);
                             control::on_idle_finding(later.engine(), key.run, key.number, *finding, later.now);
                           }});
}

bool look_for_idleness(World& world) {
  if (!world.is_between_steps() || world.now < world.server->next_look || !next_look(world)) return false;
  world.note("the watcher looks");
  Server& server = *world.server;
  server.next_look = world.now + kPatience / 4;
  std::map<RunId, IdleDetector> before = std::exchange(server.idle_detectors, {});
  for (const auto& [id, run] : server.state.runs) {
    std::optional<IdleDetector> fresh = IdleDetector::for_run(server.state, run, world.now);
    if (!fresh) continue;
    const bool goes_on = before.contains(id) && before.at(id).has_same_rules(*fresh);
    IdleDetector& detector =
        server.idle_detectors.emplace(id, std::move(goes_on ? before.at(id) : *fresh)).first->second;
    feed(world, detector);
    evaluate(world, detector);
  }
  return true;
}

}  // namespace

std::optional<Time> next_look(const World& world) {
  const control::State& state = world.server->state;
  const auto is_watched = [&](const auto& entry) {
    return IdleDetector::for_run(state, entry.second, world.now).has_value();
  };
  return std::ranges::any_of(state.runs, is_watched) ? std::optional(world.server->next_look) : std::nullopt;
}

std::vector<Action> idle_monitor_actions() {
  return {INSPAN_ACTION(work, 200, look_for_idleness)};
}

}  // namespace inspan::simulation
