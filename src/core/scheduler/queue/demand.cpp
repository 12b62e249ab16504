#include "core/scheduler/queue/demand.h"

#include <algorithm>

namespace inspan::scheduler {
namespace {

// A rank that waits in a collective for another node keeps a kernel on its GPU, which the driver gives half of the
// time. No agent can take that kernel off, so the neighbours must not be promised that half.
void reserve_time_for_collectives(DemandPart& part) {
  constexpr MilliGpus kHalf{500};
  if (part.share() == nullptr || part.share()->compute >= kHalf) return;
  Share& share = *part.resources.gpu->share;
  if (!share.memory) share.memory_part = share.compute;
  share.compute = kHalf;
  part.has_raised_share = true;
}

}  // namespace

Load DemandPart::least() const {
  const MilliGpus each = share() == nullptr ? kWholeGpu : share()->compute.value_or(MilliGpus{1});
  Load load{.gpus = each * least_gpus()};
  if (resources.cpu) load.cpus = resources.cpu->count.min.value_or(Millicores{});
  if (resources.memory) load.memory = resources.memory->min.value_or(Bytes{});
  return load;
}

Demand Demand::of(const RunSpec& spec, const Account& account, const std::string& project) {
  Demand demand{.needs_engine = spec.in_container(),
                .needs_root = !account.admin,
                .fleets = spec.fleets,
                .spread = spec.spread,
                .preemptible = spec.preemptible.value_or(false),
                .max_duration = spec.max_duration,
                .stop_duration = spec.max_duration ? spec.stop_duration : std::nullopt,
                .sourcing = spec.sourcing,
                .may_rent = spec.may_rent,
                .idle_duration = spec.idle_duration,
                .max_nodes = spec.max_nodes.value_or(0),
                .spares = spec.spares};
  for (const Volume& volume : spec.volumes) {
    if (volume.name) demand.volumes.push_back(project + "/" + *volume.name);
  }
  // One job is always within a node and a rack.
  if (spec.within == Locality::link || spec.is_gang()) demand.within = spec.within;
  const bool own_network = spec.in_container() && !spec.is_gang();
  for (const Group& group : spec.all_groups()) {
    DemandPart& part = demand.parts.emplace_back(DemandPart{group.resources, group.nodes, {}});
    if (spec.is_gang()) reserve_time_for_collectives(part);
    for (const Port& port : group.ports) {
      if (!own_network && std::ranges::count(part.ports, port.job) == 0) part.ports.push_back(port.job);
    }
  }
  const bool needs_more = spec.docker || spec.privileged || spec.user || !spec.volumes.empty() || spec.entrypoint;
  const auto is_plain = [&](const Group& group) {
    return (!group.commands.empty() || !spec.argv.empty() || spec.dev) &&
           !(group.resources.gpu && group.resources.gpu->share);
  };
  if (spec.image && !needs_more && std::ranges::all_of(spec.all_groups(), is_plain)) demand.pod_image = *spec.image;
  return demand;
}

int Demand::nodes() const {
  int sum = 0;
  for (const DemandPart& part : parts) sum += part.nodes;
  return sum;
}

const DemandPart& Demand::part_of(int job) const {
  for (const DemandPart& part : parts) {
    job -= part.nodes;
    if (job < 0) return part;
  }
  return parts.back();
}

Load Demand::least() const {
  Load sum{.runs = 1};
  for (const DemandPart& part : parts) {
    const Load each = part.least();
    // No node has more, and the sum cannot overflow.
    sum += {each.gpus * part.nodes, each.cpus * part.nodes, std::min(each.memory, kTerabyte * 256) * part.nodes};
  }
  return sum;
}

Time Demand::gone_by(Time now) const {
  return max_duration && stop_duration ? now + *max_duration + *stop_duration : Time::max();
}

Request Request::of(const Submission& submission) {
  Demand demand = Demand::of(submission.spec, submission.origin.account, submission.project);
  if (const std::optional<Pod>& pod = submission.origin.pod) {
    demand.pod = pod->wishes;
    demand.needs_engine = demand.needs_root = demand.may_rent = false;
  }
  return {submission.id,
          submission.origin.parent.value_or(submission.id),
          submission.name,
          submission.project,
          submission.user,
          submission.spec.priority.value_or(0),
          std::make_shared<const Demand>(std::move(demand))};
}

}  // namespace inspan::scheduler
