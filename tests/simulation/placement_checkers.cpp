// Checkers of where jobs are placed and what they are granted.
#include <algorithm>

#include "simulation/checkers.h"
#include "simulation/room.h"

namespace inspan::simulation {
namespace {

void nothing_is_granted_twice(const World& world) {
  for (const auto& [name, taken] : live_grants(world.store)) {
    INSPAN_PROMISE(!taken.overbooks(world.store.nodes.at(name).hardware), "a GPU of {} is granted twice", name);
    const auto port = std::ranges::adjacent_find(taken.ports);
    INSPAN_PROMISE(port == taken.ports.end(), "port {} of {} is booked twice", *port, name);
  }
}

void gangs_are_whole_and_apart(const World& world) {
  for (const RunId id : world.store.live) {
    const Run& run = world.store.runs.at(id);
    const bool placed = std::ranges::any_of(run.jobs, &Attempt::live);
    INSPAN_PROMISE(placed == (run.state.status != Status::pending && !makes_elements(run)),
                   "run {} is {} with {} live attempts", id, name_of(run.state.status), placed ? "some" : "no");
    if (!placed) continue;
    std::set<std::string_view> nodes;
    for (const Attempt& attempt : run.jobs) {
      nodes.insert(attempt.node);
      INSPAN_PROMISE(attempt.key.number == run.jobs.front().key.number, "run {} mixes two tries", id);
    }
    INSPAN_PROMISE(std::ssize(nodes) >= run.spec().nodes &&
                       std::ssize(nodes) <= run.spec().max_nodes.value_or(run.spec().nodes) &&
                       nodes.size() == run.jobs.size(),
                   "run {} is on {} nodes, not {}", id, nodes.size(), run.spec().nodes);
  }
}

void only_a_node_that_takes_work_gets_any(const World& world, const Run& run, const Attempt& attempt) {
  const auto hears_it = [&](const Link& link) {
    return link.peer.node == attempt.node && link.server_end_open && link.greeted;
  };
  const std::string job = to_text(attempt.key);
  INSPAN_PROMISE(!world.history.draining.contains(attempt.node), "{} is placed on {}, which is draining", job,
                 attempt.node);
  INSPAN_PROMISE(std::ranges::any_of(world.links, hears_it), "{} is placed on {}, which is silent", job, attempt.node);
  const Node& node = world.store.nodes.at(attempt.node);
  INSPAN_PROMISE(suits(node, *run.submission), "{} is placed on {}, which does not suit it", job, attempt.node);
  INSPAN_PROMISE(node.hardware.pods == PodMode::none || node.other_pods,
                 "{} is placed on {} before its pods are counted", job, attempt.node);
  const std::optional<Pod>& pod = run.submission->origin.pod;
  INSPAN_PROMISE(!pod || pod->hold.empty(), "{} is placed though its pod is held", job);
}

void a_job_gets_no_gpu_that_is_withheld(const World& world, const Run& /*run*/, const Attempt& attempt) {
  const Node& node = world.store.nodes.at(attempt.node);
  Taken withheld;
  withheld.withhold(node);
  for (const DeviceGrant& device : attempt.grant.devices) {
    INSPAN_PROMISE(!device.shared || std::ranges::find(node.hardware.gpus, device.uuid, &Gpu::uuid)->can_be_shared(),
                   "{} is granted a share of {}, which gives none", to_text(attempt.key), device.uuid);
    // A share may go beside outsiders.
    INSPAN_PROMISE(!node.why_set_aside(device.uuid) && (device.shared || !withheld.gpus.contains(device.uuid)),
                   "{} is granted {}, which is withheld", to_text(attempt.key), device.uuid);
  }
}

void no_job_goes_on_with_a_failed_gpu(const World& world) {
  for (const RunId id : world.store.live) {
    for (const Attempt& job : world.store.runs.at(id).jobs) {
      if (!job.live() || job.want == DesiredState::kill) continue;
      for (const DeviceGrant& device : job.grant.devices) {
        INSPAN_PROMISE(world.store.nodes.at(job.node).active_fault(device.uuid) == nullptr,
                       "{} goes on though {} has failed", to_text(job.key), device.uuid);
      }
    }
  }
}

void a_gang_is_in_one_zone(const World& world, const Run& run, const Attempt& attempt) {
  const auto zone_of = [&](const Attempt& job) {
    const Node& node = world.store.nodes.at(job.node);
    return node.hardware.lease ? node.fleet + " " + node.hardware.lease->offer.zone : "";
  };
  INSPAN_PROMISE(zone_of(attempt) == zone_of(run.jobs.front()), "run {} is in two zones", run.id());
}

void a_job_gets_what_its_group_asks_for(const World& world, const Run& run, const Attempt& attempt) {
  const Group group = run.spec().group_of(attempt.key.job);
  const Resources& asked = group.resources;
  const Grant& grant = attempt.grant;
  const bool rounded = world.store.nodes.at(attempt.node).hardware.blocks.has_value();
  const auto within = [&](const auto& range, auto amount) {
    return rounded ? *range.min <= amount : range.contains(amount);
  };
  const auto named = [&](const DeviceGrant& device) {
    return asked.gpu->names.empty() || asked.gpu->names.front() == device.name;
  };
  const bool has_gpus = asked.gpu ? within(asked.gpu->count, static_cast<int>(grant.devices.size())) &&
                                        std::ranges::all_of(grant.devices, named)
                                  : grant.devices.empty();
  INSPAN_PROMISE(has_gpus && (!asked.cpu || within(asked.cpu->count, grant.cpus)) &&
                     (!asked.memory || within(*asked.memory, grant.memory)),
                 "{} is not granted what group {} asks for", to_text(attempt.key), group.name);
  Bytes total;
  for (const DeviceGrant& device : grant.devices) {
    total += device.memory;
    const std::optional<Share>& share = asked.gpu->share;
    const MilliGpus least{run.spec().is_gang() ? 500 : 0};
    INSPAN_PROMISE(device.compute == (share && !rounded ? std::max(share->compute.value_or(least), least) : kWholeGpu),
                   "{} is granted another part of a GPU than it asks for", to_text(attempt.key));
  }
  INSPAN_PROMISE(!asked.gpu || !asked.gpu->total_memory || asked.gpu->total_memory->contains(total),
                 "{} lacks its total_memory", to_text(attempt.key));
  const auto rack_of = [&](const Attempt& job) {
    return std::map(world.store.nodes.at(job.node).hardware.labels)["rack"];
  };
  for (const Attempt& peer : run.jobs) {
    INSPAN_PROMISE(
        !run.spec().within || run.jobs.size() == 1 || (!rack_of(peer).empty() && rack_of(peer) == rack_of(attempt)),
        "run {} is not within a rack", run.id());
    INSPAN_PROMISE(
        run.spec().group_of(peer.key.job).name != group.name || peer.grant.devices.size() == grant.devices.size(),
        "the jobs of group {} of run {} differ", group.name, run.id());
  }
}

void blocks_are_granted_whole(const World& world, const Run& /*run*/, const Attempt& attempt) {
  const Hardware& has = world.store.nodes.at(attempt.node).hardware;
  if (!has.blocks) return;
  const Grant& grant = attempt.grant;
  const std::int64_t count = grant.cpus.value * *has.blocks / has.cpus.value;
  INSPAN_PROMISE(count > 0 && grant.cpus == has.cpus * count / *has.blocks &&
                     grant.memory == has.memory * count / *has.blocks &&
                     (grant.devices.empty() || std::ssize(grant.devices) == std::ssize(has.gpus) * count / *has.blocks),
                 "{} is granted part of a block of {}", to_text(attempt.key), attempt.node);
}

void a_job_has_its_ports_and_no_others(const World& world, const Run& run, const Attempt& attempt) {
  const Grant& grant = attempt.grant;
  const bool is_master = attempt.key.job == 0 && !run.submission->origin.pod;
  INSPAN_PROMISE(grant.master_port.has_value() == is_master && grant.peer_port.has_value() == (run.jobs.size() > 1),
                 "{} lacks a port for its peers, or has one too many", to_text(attempt.key));
  std::set<int> due = ports_asked(run.spec(), run.spec().group_of(attempt.key.job));
  for (const std::optional<int>& chosen : {grant.master_port, grant.peer_port}) {
    if (!chosen) continue;
    const std::vector<int>& busy = world.store.nodes.at(attempt.node).hardware.busy_ports;
    INSPAN_PROMISE(due.insert(*chosen).second && std::ranges::count(busy, *chosen) == 0,
                   "{} is given port {}, which is in use", to_text(attempt.key), *chosen);
  }
  INSPAN_PROMISE(std::ranges::is_permutation(due, grant.ports), "{} has other ports booked than it needs",
                 to_text(attempt.key));
}

// recovery_checkers.cpp judges the holds themselves.
std::map<std::string, Taken> not_held_for_others(const World& world, std::map<std::string, Taken> nodes,
                                                 const Run& run) {
  const scheduler::Pool& cluster = world.server->state.scheduler.cluster();
  for (const auto& [key, hold] : cluster.holds) {
    if (hold.holder == run.id() || (hold.is_spare && run.spec().preemptible == true)) continue;
    for (const auto& [node, use] : hold.places) nodes.erase(cluster.node_index.node(node).name);
  }
  return nodes;
}

// Unless the room is held for another run, which then does not fit. Guarantees and limits have tests of their own.
void nothing_waits_that_fits(const World& world) {
  // Two runs can each be kept from the nodes that are held for the other, until a run that either awaits has ended.
  if (world.store.has_terms() || world.server->state.scheduler.cluster().reservations.size() > 1) return;
  if (world.store.restored_from) return;
  auto open = live_grants(world.store);
  std::erase_if(open, [&](const auto& entry) {
    const control::NodeState& node = world.server->state.nodes.at(entry.first);
    // A run may hold out against a rented machine for a cheaper one.
    return !node.connected || !node.strays.empty() || world.history.draining.contains(entry.first) ||
           node.awaits_pod_census() || node.record.is_unhealthy() || node.record.hardware.lease;
  });
  for (auto& [name, taken] : open) taken.withhold(world.store.nodes.at(name));
  std::optional<RunId> fits;
  for (const RunId id : world.store.live) {
    const Run& run = world.store.runs.at(id);
    const bool due = run.state.status == Status::pending && run.state.queued_at <= world.now && !makes_elements(run) &&
                     !world.store.waits_for_others(run);
    const std::optional<Pod>& pod = run.submission->origin.pod;
    if (!due || (pod && !pod->hold.empty())) continue;
    // A run that nodes have failed to start is kept from some of them.
    if (!run.state.failed_starts.empty()) return;
    if (run.state.claim || !has_room(world.store, not_held_for_others(world, open, run), *run.submission)) return;
    fits = id;
  }
  INSPAN_PROMISE(!fits, "run {} waits and fits: {}: {}", *fits, resources_text(world.store.runs.at(*fits).spec()),
                 control::why_pending(world.server->state, world.server->state.runs.at(*fits), world.now));
}

void a_project_keeps_to_its_limits(const World& world, const Run& run, const Attempt& attempt) {
  const auto project = world.store.projects.find(run.submission->project);
  const std::optional<MilliGpus> limit =
      project == world.store.projects.end() ? std::nullopt : project->second.terms.limits.project.gpus;
  // One that was admitted under other terms, and has waited for its victims since, is not judged by these.
  if (!limit || attempt.grant.devices.empty() || world.history.claimed.contains(run.id())) return;
  MilliGpus sum;
  for (const RunId id : world.store.live) {
    const Run& other = world.store.runs.at(id);
    for (const Attempt& job : other.jobs) {
      if (job.live() && other.submission->project == run.submission->project) sum += job.grant.gpus();
    }
  }
  INSPAN_PROMISE(sum <= *limit, "{} takes its project past its limit", to_text(attempt.key));
}

void a_cell_is_in_one_place(const World& world) {
  // While the cluster is paused, jobs are not told that their seats have changed.
  if (world.store.restored_from) return;
  std::map<std::pair<std::int64_t, int>, std::pair<std::string, int>> places;
  std::map<std::pair<std::string, std::string>, std::int64_t> cells;  // by node and GPU
  for (const RunId id : world.store.live) {
    const Run& run = world.store.runs.at(id);
    for (const Attempt& job : run.jobs) {
      if (!job.live() || job.released_grant || !job.seat) continue;
      const std::vector<CellRecord>& own = world.store.projects.at(run.submission->project).cells;
      INSPAN_PROMISE(std::ranges::count(own, job.seat->cell, &CellRecord::id) == 1,
                     "{} is in a cell that its project lacks", to_text(job.key));
      const std::pair place(job.node, job.seat->first);
      INSPAN_PROMISE(places.try_emplace({job.seat->cell, job.seat->member}, place).first->second == place,
                     "cell {} is in two places", job.seat->cell);
      for (const DeviceGrant& device : job.grant.devices) {
        INSPAN_PROMISE(cells.try_emplace({job.node, device.uuid}, job.seat->cell).first->second == job.seat->cell,
                       "two cells have a GPU of {}", job.node);
      }
    }
  }
}

}  // namespace

void check_placements(const World& world) {
  for (const auto check :
       {nothing_is_granted_twice, gangs_are_whole_and_apart, a_cell_is_in_one_place, no_job_goes_on_with_a_failed_gpu})
    check(world);
  for (const AttemptKey& key : world.store.just_placed) {
    if (world.history.found.contains(key)) continue;
    for (const auto check : {only_a_node_that_takes_work_gets_any, a_job_gets_what_its_group_asks_for,
                             blocks_are_granted_whole, a_job_has_its_ports_and_no_others, a_project_keeps_to_its_limits,
                             a_job_gets_no_gpu_that_is_withheld, a_gang_is_in_one_zone}) {
      check(world, world.store.runs.at(key.run), world.store.attempts.at(key));
    }
  }
  nothing_waits_that_fits(world);
}

}  // namespace inspan::simulation
