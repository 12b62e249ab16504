#include "server/http/views/cluster_view.h"

#include <algorithm>

#include "base/text/text.h"
#include "core/control/control.h"
#include "core/control/restoring.h"
#include "core/model/gpu_outages.h"
#include "core/model/isolation.h"
#include "core/policy/disk_policy.h"
#include "core/scheduler/explain/forecast.h"
#include "core/scheduler/guarantees/shortfall.h"
#include "server/http/views/renting_view.h"
#include "server/http/views/run_view.h"

namespace inspan::server {
namespace {

constexpr std::size_t kPendingShown = 100;

std::string name_for(const Run& run, const Visible& visible) {
  return visible(run.submission->project) ? run.submission->name : "(of " + run.submission->project + ")";
}

api::GpuView gpu_view(const Node& node, const Gpu& gpu) {
  const GpuCondition* condition = node.condition_of(gpu.uuid);
  api::GpuView view{.index = gpu.index,
                    .uuid = printable(gpu.uuid),
                    .name = printable(gpu.name),
                    .product = printable(gpu.product),
                    .memory_bytes = gpu.total_memory(),
                    .device_minor = gpu.device_minor == kNoDeviceMinor ? std::nullopt : std::optional(gpu.device_minor),
                    .numa_node = gpu.numa_node,
                    .links = gpu.links,
                    .vendor = gpu.vendor,
                    .reserved_bytes = gpu.reserved,
                    .mig = gpu.mig,
                    .set_aside = node.why_set_aside(gpu.uuid),
                    .outsiders = condition != nullptr ? condition->outsiders : std::vector<ForeignProcess>(),
                    .unified_memory = gpu.unified_memory};
  if (const GpuOutage* routine = node.routine_outage(gpu.uuid)) view.waiting_for = printable(routine->cause);
  if (!gpu.whole_only.empty()) view.whole_only = printable(gpu.whole_only);
  for (ForeignProcess& outsider : view.outsiders) {
    outsider.name = printable(outsider.name);
    outsider.owner = printable(outsider.owner);
  }
  return view;
}

// Returns advice on how to bring back a GPU that is set aside.
std::string remedy_for(const Node& node, const Gpu& gpu) {
  const std::string which = fmt::format("{} --gpu {}", node.name, gpu.index);
  if (const GpuFault* fault = node.active_fault(gpu.uuid)) {
    if (fault->lasts) return fmt::format("try `inspan node reset {}`, which returns it if that mends it", which);
    return fmt::format("`inspan node reset {0}` resets and returns it, and `inspan node resume {0}` only returns it",
                       which);
  }
  if (non_routine_outage(node, gpu.uuid) != nullptr) return "it returns by itself once that is mended";
  return fmt::format("`inspan node resume {}` returns it", which);
}

void add_health(const control::NodeState& node, api::NodeView& view) {
  const Node& record = node.record;
  view.unhealthy_since = record.unhealthy_since;
  for (const NodeFault& fault : record.faults)
    view.faults.push_back({printable(fault.check), printable(fault.cause), fault.containers_only});
  if (record.quarantine) view.faults.push_back({"starts", *record.quarantine});
  for (const NodeFault& fault : view.faults) {
    view.warnings.push_back(fmt::format("{}: {}; it is tested again, and returns by itself",
                                        fault.containers_only ? "takes no container jobs" : "is unhealthy",
                                        fault.cause));
  }
  // The figures of a node that is not connected would be stale.
  if (node.connected) view.disks = node.disks;
  for (NodeDisk& disk : view.disks) {
    disk.path = printable(disk.path);
    for (std::string& use : disk.uses) use = printable(use);
    if (policy::level_of(disk) != policy::DiskLevel::low) continue;
    view.warnings.push_back(fmt::format(
        "its {} disk ({}) has only {} free", listed(disk.uses), disk.path,
        policy::lacks_inodes(disk) ? counted(disk.free_inodes.value_or(0), "inode") : to_text(disk.free_bytes)));
  }
  if (record.hardware.as_root && !takes_ordinary_users(record.hardware)) {
    view.warnings.push_back(
        fmt::format("takes only administrators' jobs, since it cannot keep jobs off each other's GPUs; `inspan node "
                    "allow-unisolated {}` accepts that risk",
                    record.name));
  }
}

api::NodeView node_view(const control::State& state, const control::NodeState& node, const Visible& visible, Time now) {
  const Hardware& hardware = node.record.hardware;
  const scheduler::NodeIndex& node_index = state.scheduler.node_index();
  api::NodeView view{.name = node.record.name,
                     .fleet = node.record.fleet,
                     .status = node.status(),
                     .total = amounts_of(hardware.cpus, hardware.memory, kWholeGpu * std::ssize(hardware.gpus)),
                     .available = amounts_of(node_index.node(*node_index.find(node.record.name)).available()),
                     .enforced = hardware.enforcement,
                     .draining = node.record.draining || node.status() == NodeStatus::draining,
                     .address = printable(hardware.address),
                     .blocks = hardware.blocks};
  if (hardware.container_engine) view.container_engine = printable(*hardware.container_engine);
  for (const auto& [name, value] : hardware.labels) view.labels[printable(name)] = printable(value);
  view.enforced.cause = printable(view.enforced.cause);
  add_health(node, view);
  for (const Gpu& gpu : hardware.gpus) {
    const api::GpuView& own = view.gpus.emplace_back(gpu_view(node.record, gpu));
    if (own.set_aside)
      view.warnings.push_back(
          fmt::format("GPU {} is set aside: {}; {}", gpu.index, *own.set_aside, remedy_for(node.record, gpu)));
    if (own.whole_only)
      view.warnings.push_back(fmt::format("GPU {} gives no shares, since {}", gpu.index, *own.whole_only));
  }
  view.reset = node.reset;
  const auto waiting =
      std::ranges::find_if(view.gpus, [](const api::GpuView& gpu) { return gpu.waiting_for.has_value(); });
  if (waiting != view.gpus.end())
    view.activity.push_back(fmt::format("GPU {} waits for {}", waiting->index, *waiting->waiting_for));
  for (const AttemptKey& key : node.attempts) {
    const Run& run = state.runs.at(key.run);
    const Attempt& attempt = run.jobs.at(key.job);
    view.activity.push_back("run " + name_for(run, visible));
    if (!attempt.progress.held_up.empty()) {
      view.warnings.push_back(fmt::format("{}: {}", name_for(run, visible), printable(attempt.progress.held_up)));
    }
    for (const DeviceGrant& device : attempt.grant.devices) {
      const auto gpu = std::ranges::find(view.gpus, device.uuid, &api::GpuView::uuid);
      if (gpu != view.gpus.end()) gpu->runs.push_back(name_for(run, visible));
    }
  }
  for (const AttemptKey& key : node.strays) {
    const bool is_left = control::is_left_to_end(node.record, key);
    view.activity.push_back((is_left ? "waiting for unrecorded attempt " : "killing replaced attempt ") + to_text(key));
  }
  if (!node.record.agent_version.empty()) view.agent_version = printable(node.record.agent_version);
  for (const GpuCondition& gpu : node.record.conditions) {
    if (node.connected && !are_negligible(gpu.outsiders))
      view.activity.push_back("outside inspan, " + to_text(gpu.outsiders.front()));
  }
  view.idle_duration_ms = node.idle_duration(now);
  if (hardware.price) view.price = in_dollars(*hardware.price);
  if (hardware.lease) view.offer = api::view_of(hardware.lease->offer);
  view.total.memory_bytes = usable_memory(hardware, *view.total.memory_bytes);
  view.available.memory_bytes = usable_memory(hardware, *view.available.memory_bytes);
  if (const auto warning = enforcement_warning(hardware)) view.warnings.push_back(printable(*warning));
  for (const std::string& problem : hardware.problems) view.warnings.push_back(printable(problem));
  return view;
}

}  // namespace

Result<Visible> visible_to(const Call& call, StoreReaders& store) {
  INSPAN_TRY(own, store::memberships_of(store.state, call.user.name));
  return [admin = call.user.admin || call.token.kind == TokenKind::metrics,
          projects = std::move(own)](const std::string& project) {
    return admin || std::ranges::find(projects, project, &Membership::project) != projects.end();
  };
}

scheduler::Namer names_for(Visible visible) {
  return [visible = std::move(visible)](const scheduler::Request& run) {
    return visible(run.project) ? run.name : "a run of " + run.project;
  };
}

std::vector<std::string> shortfall_of(const control::State& state, const std::string& project) {
  const scheduler::Scheduler& scheduler = state.scheduler;
  const std::optional<scheduler::ProjectId> project_id = scheduler.projects().find_project(project);
  if (!project_id || scheduler.projects().project(*project_id).policy.guarantees.empty()) return {};
  std::vector<std::string> causes = scheduler::shortfall_of(scheduler.cells(), scheduler.cluster(), *project_id).causes;
  for (std::string& cause : causes) cause = printable(cause);
  return causes;
}

api::ClusterState summary_of(const control::State& state, const Visible& visible, Time now) {
  api::ClusterState view{.version = INSPAN_VERSION,
                         .pending_count = static_cast<std::int64_t>(state.scheduler.cluster().queue.size())};
  scheduler::Load total;
  scheduler::Load granted;
  for (const auto& [name, node] : state.nodes) {
    const Hardware& has = node.record.hardware;
    if (node.awaits_pod_census())
      view.warnings.push_back(fmt::format("{} takes no work until inspan-kube has counted its pods", name));
    if (node.record.lost) continue;
    total += {kWholeGpu * std::ssize(has.gpus), has.cpus, usable_memory(has, has.memory)};
    for (const AttemptKey& key : node.attempts) {
      const Grant& grant = state.runs.at(key.run).jobs.at(key.job).grant;
      granted += {grant.gpus(), grant.cpus, grant.memory};
    }
  }
  if (state.is_paused()) view.warnings.emplace_back(control::kPausedMessage);
  view.total = amounts_of(total);
  view.granted = amounts_of(granted);
  // No project has an empty name, so only a caller who sees every project passes this test.
  add_renting(state, /*for_admin=*/visible(""), now, view);
  for (const RunId id : scheduler::first_waiting(state.scheduler, kPendingShown, now)) {
    const Run& run = state.runs.at(id);
    view.pending.push_back({name_for(run, visible), run.submission->project, run.submission->user,
                            printable(resources_text(run.spec())),
                            printable(control::first_blocker(state, id, now, names_for(visible))),
                            visible(run.submission->project) ? std::optional(id) : std::nullopt, run.state.queued_at});
  }
  for (const auto& [project, project_id] : state.scheduler.projects().by_name()) {
    for (const std::string& cause : shortfall_of(state, project))
      view.warnings.push_back(fmt::format("the guarantee of {} is short by {}", project, cause));
  }
  return view;
}

api::ClusterState view_of(const control::State& state, const Visible& visible, Time now) {
  api::ClusterState view = summary_of(state, visible, now);
  for (const auto& [name, node] : state.nodes) view.nodes.push_back(node_view(state, node, visible, now));
  return view;
}

}  // namespace inspan::server
