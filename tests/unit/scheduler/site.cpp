#include "unit/scheduler/site.h"

#include <algorithm>

#include "core/scheduler/guarantees/shortfall.h"
#include "unit/ids.h"

namespace inspan::testing {

namespace {

void print(const Decision& decision) {
  constexpr std::array kWords{"starts", "is nominated", "loses its nomination", "is evicted", "is rebound"};
  std::string places;
  for (const Placement& place : decision.placements) {
    places += fmt::format(" {} ({} cores, {}{})", place.node, to_text(place.grant.cpus), to_text(place.grant.memory),
                          place.seat ? fmt::format(", cell {}", place.seat->cell) : "");
    for (const DeviceGrant& device : place.grant.devices)
      places += fmt::format(" {}:{}", device.index, device.part.value);
  }
  fmt::print("  run {} {}{}\n", decision.run, kWords.at(static_cast<int>(decision.kind)), places);
}

}  // namespace

void Site::add_node(const std::string& name, const Hardware& hardware) {
  scheduler.set_node(name, hardware, "lab", now);
  set_health(name, scheduler::Health::ready);
}

void Site::add_racks(int racks) {
  for (int node = 0; node < racks * 2; ++node) {
    add_node(fmt::format("n{}", node + 1), in_rack(fmt::format("r{}", node / 2 + 1), usual_node()));
  }
}

void Site::set_health(const std::string& node, scheduler::Health health) {
  if (traces)
    fmt::print("{} of {} GPUs in {} has health {}\n", node,
               scheduler.node_index().node(*scheduler.node_index().find(node)).hardware->gpus.size(),
               scheduler.node_index().node(*scheduler.node_index().find(node)).rack, static_cast<int>(health));
  scheduler.set_health(node, health, now);
  settle();
}

std::string Site::apply(const std::vector<ProjectPolicy>& projects) {
  const Result<> applied = scheduler.set_projects(projects, now);
  for (const ProjectPolicy& policy : applied ? projects : std::vector<ProjectPolicy>())
    if (traces) fmt::print("{} gets {}; {}\n", policy.name, to_text(policy.guarantees), limits_text(policy));
  settle();
  return applied ? "applied" : applied.error().message;
}

scheduler::Request Site::request_for(const std::string& who, const RunSpec& spec) const {
  const std::size_t slash = who.find('/');
  return scheduler::Request::of({.id = last_run + 1,
                                 .name = fmt::format("#{}", last_run + 1),
                                 .project = who.substr(0, slash),
                                 .user = slash == std::string::npos ? "ann" : who.substr(slash + 1),
                                 .spec = spec});
}

RunId Site::submit(const std::string& who, const RunSpec& spec) {
  const Known& run = known[last_run + 1] = {request_for(who, spec)};
  if (traces)
    fmt::print("run {} of {}: {} x {}, priority {}{}{}{}\n", run.request.run, who, spec.nodes, to_text(spec.resources),
               spec.priority.value_or(0), spec.preemptible == true ? ", preemptible" : "",
               spec.within ? ", within" : "", spec.max_duration ? ", for " + to_text(*spec.max_duration) : "");
  if (on_enqueue) on_enqueue(run);
  scheduler.enqueue(run.request);
  settle();
  return last_run = last_run.next();
}

std::string Site::refusal(const std::string& who, const RunSpec& spec) const {
  return scheduler::why_never(scheduler, request_for(who, spec)).value_or("accepted");
}

void Site::end(RunId run) {
  if (traces) fmt::print("run {} ends at {}\n", run, to_text(now - Time(1000h)));
  Known& ended = known.at(run);
  scheduler.withdraw(run, now);
  for (int job = 0; ended.phase >= Phase::running && job < std::ssize(ended.placements); ++job) {
    scheduler.release(run, job, now);
  }
  if (ended.phase == Phase::leaving) {
    ended = {.request = ended.request, .evicted_for = ended.evicted_for, .evictions = ended.evictions};
    if (on_enqueue) on_enqueue(ended);
    scheduler.enqueue(ended.request);
  } else {
    known.erase(run);
  }
  settle();
}

void Site::settle() {
  while (std::optional<Decision> decision = scheduler.next(now)) {
    if (traces) print(*decision);
    if (on_decision) on_decision(*decision);
    Known& run = known.at(decision->run);
    switch (decision->kind) {
      case Decision::Kind::start:
      case Decision::Kind::nominate:
        run.phase = decision->kind == Decision::Kind::start ? Phase::running : Phase::nominated;
        run.placements = std::move(decision->placements);
        run.admitted_to_cells = run.placements.front().seat.has_value();
        break;
      case Decision::Kind::cancel_nomination:
        run = {.request = run.request, .evictions = run.evictions};
        break;
      case Decision::Kind::evict:
        run.phase = Phase::leaving;
        run.evicted_for = decision->preemptor;
        ++run.evictions;
        break;
      case Decision::Kind::rebind:
        run.placements.at(decision->job).seat = decision->binding;
        run.admitted_to_cells |= decision->binding.has_value();
        break;
    }
  }
}

std::vector<RunId> Site::leaving() const {
  std::vector<RunId> victims;
  for (const auto& [id, run] : known) {
    if (run.phase == Phase::leaving) victims.push_back(id);
  }
  return victims;
}

std::vector<std::string> Site::nodes(RunId run) const {
  std::vector<std::string> names;
  for (const Placement& placement : known.at(run).placements) names.push_back(placement.node);
  std::ranges::sort(names);
  return names;
}

std::vector<int> Site::indices(RunId run) const {
  std::vector<int> all;
  for (const DeviceGrant& device : known.at(run).placements.at(0).grant.devices) all.push_back(device.index);
  return all;
}

std::vector<std::string> Site::why(RunId run) const {
  std::vector<std::string> reasons;
  for (const auto& blocker : scheduler::blockers_of(scheduler, run, now, &scheduler::Request::name)) {
    reasons.push_back(fmt::format("{}: {}{}", name_of(blocker.kind), blocker.message, blocker.detail));
  }
  return reasons;
}

std::vector<std::string> Site::shortfall(const std::string& project) const {
  return scheduler::shortfall_of(scheduler.cells(), scheduler.cluster(), *scheduler.projects().find_project(project))
      .causes;
}

}  // namespace inspan::testing
