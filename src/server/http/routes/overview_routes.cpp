// The routes for the overview, which has every GPU with the jobs on it, and for the largest runs that could start.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/text/text.h"
#include "core/control/nodes/capacity.h"
#include "core/control/projects.h"
#include "core/control/runs/advice.h"
#include "core/policy/sm_activity.h"
#include "protocol/api/overview.h"
#include "server/agents/gauge_cache.h"
#include "server/engine/forecaster.h"
#include "server/engine/request_coalescer.h"
#include "server/http/routes/routes.h"
#include "server/http/views/cluster_view.h"
#include "server/http/views/recent_use.h"
#include "server/http/views/run_view.h"

namespace inspan::server {
namespace {

template <class Item, class Key, class Member>
const Item* find_in(const std::vector<Item>* items, const Key& key, Member member) {
  if (items == nullptr) return nullptr;
  const auto found = std::ranges::find(*items, key, member);
  return found == items->end() ? nullptr : &*found;
}

Capacity to_thousandths(const Capacity& capacity) {
  auto cells = std::bit_cast<std::array<double, sizeof(Capacity) / sizeof(double)>>(capacity);
  for (double& cell : cells) cell = std::round(cell * 1000) / 1000;
  return std::bit_cast<Capacity>(cells);
}

std::optional<double> watts_of(const GpuActivity& activity) {
  if (!activity.power_milliwatts) return std::nullopt;
  return std::round(static_cast<double>(*activity.power_milliwatts) / 100) / 10;
}

void show_use(const GpuGauges& gauges, api::GpuOverview& view) {
  view.busy_percent = gauges.utilization_percent;
  view.used_bytes = gauges.memory;
  view.sm_percent = gauges.activity.sm_percent;
  view.tensor_percent = gauges.activity.tensor_percent;
  view.memory_bandwidth_percent = gauges.activity.memory_bandwidth_percent;
  view.power_watts = watts_of(gauges.activity);
  view.temperature_celsius = gauges.temperature_celsius;
  view.throttle = gauges.activity.throttle;
}

void show_use(const AttemptGauges& gauges, api::TenantOverview& view) {
  view.busy_percent = gauges.utilization_percent;
  view.used_bytes = gauges.memory;
  view.sm_percent = gauges.activity.sm_percent;
  view.power_watts = watts_of(gauges.activity);
}

std::optional<std::string> why_out_of_service(const Node& node, const Gpu& gpu) {
  if (auto cause = node.why_set_aside(gpu.uuid)) return cause;
  const GpuCondition* condition = node.condition_of(gpu.uuid);
  if (condition == nullptr) return std::nullopt;
  if (condition->outage) return printable("it waits for " + condition->outage->cause);
  if (are_negligible(condition->outsiders)) return std::nullopt;
  return printable("outside inspan, " + to_text(condition->outsiders.front()));
}

bool has_low_sm_activity_now(const AttemptGauges& gauges) {
  const GpuActivity& activity = gauges.activity;
  return gauges.utilization_percent && activity.sm_percent && activity.memory_bandwidth_percent &&
         has_low_sm_activity({.measured = 1,
                              .busy = *gauges.utilization_percent / 100.0,
                              .active = *activity.sm_percent / 100.0,
                              .bandwidth = *activity.memory_bandwidth_percent / 100.0});
}

// The indices at which a job on a GPU appears in the overview's lists.
struct TenantPosition {
  std::size_t node = 0;
  std::size_t gpu = 0;
  std::size_t tenant = 0;
};

// The jobs whose latest gauges have low SM activity. One moment proves nothing, so their samples decide.
using LowSmCandidates = std::map<AttemptKey, std::vector<TenantPosition>>;

Result<> flag_low_sm(StoreReaders& store, const LowSmCandidates& candidates, api::Overview& view) {
  for (const auto& [key, places] : candidates) {
    INSPAN_TRY(recent, recent_use(store.samples, key));
    if (!recent) continue;
    for (const TenantPosition& place : places) {
      api::GpuOverview& gpu = view.nodes.at(place.node).gpus.at(place.gpu);
      const GpuSample* own = find_in(&recent->gpus, gpu.index, &GpuSample::index);
      gpu.tenants.at(place.tenant).low_sm = own != nullptr && control::had_low_sm_activity(*own, *recent);
    }
  }
  return {};
}

// Builds the overview from the state and the gauges, on the engine's thread.
struct OverviewBuilder {
  const control::State& state;
  const GaugeCache& gauge_cache;
  const Visible& visible;
  Time now;
  LowSmCandidates& candidates;

  // Returns the view of one GPU, and adds the use of its jobs to `jobs`, as if that use lasted for an hour.
  api::GpuOverview gpu_now(const control::NodeState& node, const Gpu& gpu, const GpuGauges* gauges,
                           TenantPosition place, ResourceHours& jobs) const {
    api::GpuOverview view{.index = gpu.index,
                          .name = printable(gpu.name),
                          .memory_bytes = gpu.total_memory(),
                          .out_of_service = why_out_of_service(node.record, gpu)};
    if (!gpu.whole_only.empty()) view.whole_only = printable(gpu.whole_only);
    if (gauges != nullptr) show_use(*gauges, view);
    for (const AttemptKey& key : node.attempts) {
      const Run& run = state.runs.at(key.run);
      const DeviceGrant* device = find_in(&run.jobs.at(key.job).grant.devices, gpu.uuid, &DeviceGrant::uuid);
      if (device == nullptr) continue;
      const Submission& submission = *run.submission;
      api::TenantOverview& tenant =
          view.tenants.emplace_back(api::TenantOverview{.project = submission.project,
                                                        .user = submission.user,
                                                        .part = in_units(device->part, {}, {})[kGpus],
                                                        .memory_bytes = device->memory});
      if (visible(submission.project)) std::tie(tenant.run, tenant.run_id) = std::tie(submission.name, submission.id);
      if (const AttemptGauges* own =
              find_in(gauges == nullptr ? nullptr : &gauges->tenants, key, &AttemptGauges::key)) {
        show_use(*own, tenant);
        place.tenant = view.tenants.size() - 1;
        if (has_low_sm_activity_now(*own)) candidates[key].push_back(place);
      }
      jobs.granted += tenant.part;
      if (!tenant.busy_percent) continue;
      jobs.measured += tenant.part;
      jobs.unused += std::max(tenant.part - *tenant.busy_percent / 100.0, 0.0);
    }
    return view;
  }

  api::NodeOverview node_now(const control::NodeState& node, const NodeCapacity& node_capacity,
                             std::size_t position) const {
    const Hardware& has = node.record.hardware;
    api::NodeOverview view{
        .name = node.record.name,
        .fleet = node.record.fleet,
        .status = node.status(),
        .idle_duration_ms = node.idle_duration(now),
        .rented = has.lease.has_value(),
        .total = amounts_of(has.cpus, usable_memory(has, has.memory), kWholeGpu * std::ssize(has.gpus))};
    if (has.labels.contains("rack")) view.rack = printable(has.labels.at("rack"));
    if (has.price) view.price = in_dollars(*has.price);
    if (const control::InstanceState* instance = state.cloud.instance_of(view.name))
      view.leaves_after_ms = instance->leaves_after;
    scheduler::Load granted;
    for (const AttemptKey& key : node.attempts) {
      const Grant& grant = state.runs.at(key.run).jobs.at(key.job).grant;
      granted += {grant.gpus(), grant.cpus, grant.memory};
    }
    view.granted = amounts_of(granted);
    const GaugeCache::Gauges gauges = gauge_cache.of(view.name);
    ResourceHours jobs;
    for (const Gpu& gpu : has.gpus) {
      const TenantPosition place{.node = position, .gpu = view.gpus.size()};
      view.gpus.push_back(gpu_now(node, gpu, find_in(gauges.get(), gpu.uuid, &GpuGauges::uuid), place, jobs));
    }
    view.capacity = to_thousandths(capacity_of(node_capacity.parts[kGpus], jobs));
    return view;
  }

  api::Overview overview() const {
    api::ClusterState summary = summary_of(state, visible, now);
    api::Overview view{.hourly_cost = summary.hourly_cost,
                       .hourly_rent = summary.hourly_cost,
                       .pending = std::move(summary.pending),
                       .pending_count = summary.pending_count,
                       .launches = std::move(summary.launches),
                       .warnings = std::move(summary.warnings)};
    for (const auto& [name, node_capacity] : control::node_capacities(state)) {
      const api::NodeOverview& node =
          view.nodes.emplace_back(node_now(state.nodes.at(name), node_capacity, view.nodes.size()));
      add_to(view.capacity, node.capacity);
      if (!node.rented) view.hourly_cost += node.price.value_or(0);
    }
    view.capacity = to_thousandths(view.capacity);
    return view;
  }
};

Result<> get_overview(Call& call, StoreReaders& store, api::None /*unused*/, RequestCoalescer& coalescer,
                      const ServerWarnings& warnings, const GaugeCache& gauges) {
  INSPAN_TRY(visible, visible_to(call, store));
  INSPAN_TRY(visibility_key, visibility_key_of(call, store));
  const auto read_phase = [&warnings, &gauges, visible](const control::State& state) {
    LowSmCandidates candidates;
    api::Overview built = OverviewBuilder{state, gauges, visible, os::now(), candidates}.overview();
    return [&warnings, view = std::move(built),
            candidates = std::move(candidates)](StoreReaders& readers) mutable -> Result<std::string> {
      INSPAN_CHECK(flag_low_sm(readers, candidates, view));
      std::ranges::move(warnings(), std::back_inserter(view.warnings));
      return json::encode(view);
    };
  };
  coalescer.answer(call, "overview for " + visibility_key, read_phase);
  return {};
}

Result<> get_largest(Call& call, StoreReaders& /*unused*/, const api::ProjectParams& /*unused*/,
                     Forecaster& forecaster) {
  const auto forecast = [project = call.project, user = call.user](const SchedulerSnapshot& snapshot) {
    const scheduler::Scheduler& scheduler = snapshot.plan_input.sandbox;
    Submission like{.id = snapshot.next_run,
                    .project = project,
                    .user = user.name,
                    .origin = {.account = {user.unix_user, user.admin}}};
    if (const ProjectPolicy* policy = scheduler.policy_of(project))
      std::ignore = control::apply_project_policy(*policy, like.spec);
    std::vector<api::LargestRun> runs;
    for (const control::LargestFit& each : control::largest_runs(scheduler, like, os::now()))
      runs.push_back({printable(each.gpu), each.on_one_node, each.nodes, each.each});
    return json::encode(runs);
  };
  forecaster.answer(call, SchedulerSnapshot::Kind::scheduler,
                    fmt::format("largest for {} in {}", call.user.name, call.project), forecast);
  return {};
}

}  // namespace

void add_overview_routes(Router& router, RequestCoalescer& coalescer, const ServerWarnings& warnings,
                         const GaugeCache& gauges, Forecaster& forecaster) {
  router.add(api::kOverview, get_overview, coalescer, warnings, gauges);
  router.add(api::kLargestRuns, get_largest, forecaster);
}

}  // namespace inspan::server
