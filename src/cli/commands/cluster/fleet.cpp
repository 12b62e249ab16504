// `inspan fleet` lists fleets and their nodes, and deletes or resumes a fleet that rents its machines.
#include <algorithm>

#include "base/text/text.h"
#include "cli/commands/cluster/admin.h"
#include "cli/commands/cluster/cloud_apply.h"
#include "cli/views/agent_version.h"
#include "cli/views/disk_view.h"
#include "cli/views/renting_view.h"

namespace inspan::cli {
namespace {

struct FleetArgs : CommonArgs {
  std::string name;
  bool yes = false;
};

std::vector<Cell> row_of(const api::NodeView& node) {
  std::vector<std::string> labels;
  labels.reserve(node.labels.size());
  for (const auto& [name, value] : node.labels) labels.push_back(fmt::format("{}={}", name, value));
  const std::string gpus =
      node.gpus.empty() ? kUnknown : fmt::format("{}:{}", node.gpus.front().name, node.gpus.size());
  const NodeDisk* disk = work_disk_of(node);
  return {node.fleet,
          node.name,
          std::string(name_of(node.status)),
          node.address,
          agent_version_text(node),
          number_text(node.total.cpus),
          size_text(node.total.memory_bytes),
          gpus,
          disk != nullptr ? size_text(disk->total_bytes) : "",
          node.blocks ? std::to_string(*node.blocks) : "",
          node.container_engine.value_or(kUnknown),
          node.offer ? fmt::format("{}{} at {}", node.offer->instance.resources.spot ? "spot " : "",
                                   node.offer->instance.name, place_of({node.offer->backend, node.offer->region}))
                     : "",
          joined(labels, " ")};
}

Result<> list_fleets(Client& client, const FleetArgs& args) {
  INSPAN_TRY(state, client.call(api::kClusterState));
  std::vector<api::FleetView> fleets;
  std::ranges::stable_sort(state.nodes, {}, &api::NodeView::fleet);
  Table table({{"FLEET"},
               {"NODE"},
               {"STATUS"},
               {"ADDRESS"},
               {"AGENT"},
               {"CPUS"},
               {"MEMORY"},
               {"GPUS"},
               {"DISK", Fit::hideable},
               {"BLOCKS"},
               {"CONTAINERS", Fit::shrink},
               {"RENTED AS", Fit::shrink},
               {"LABELS", Fit::shrink}});
  std::string faults;
  for (const api::NodeView& node : state.nodes) {
    for (const NodeFault& fault : node.faults) {
      faults += paragraph(fmt::format("{} {}: {}", node.name,
                                      fault.containers_only ? "takes no container jobs" : "is unhealthy", fault.cause),
                          Colour::yellow);
    }
    if (fleets.empty() || fleets.back().name != node.fleet) fleets.push_back({node.fleet, {}});
    fleets.back().nodes.push_back(node);
    table.add(row_of(node));
  }
  for (const api::CloudFleetView& renting : state.fleets) {
    const auto known = std::ranges::find(fleets, renting.name, &api::FleetView::name);
    (known == fleets.end() ? fleets.emplace_back(api::FleetView{renting.name}) : *known).renting = renting;
  }
  args.json ? print_json(fleets)
            : print((table.empty() ? "The cluster has no nodes.\n" : table.render()) + fleets_text(state) +
                    (faults.empty() ? "" : "\n" + faults));
  return {};
}

Result<> remove_fleet(Client& client, const FleetArgs& args) {
  return delete_cloud_fleet(client, args.name, {.yes = args.yes}).map([](int /*unused*/) {});
}

Result<> resume_fleet(Client& client, const FleetArgs& args) {
  return resume_cloud_fleet(client, args.name);
}

}  // namespace

flags::Command fleet_command() {
  const auto args = std::make_shared<FleetArgs>();
  return list_group(
      with_client(
          {.name = "fleet",
           .summary = "List fleets (named groups of nodes), and delete or resume them",
           .examples = "`inspan apply -f FILE` creates or changes a fleet, and `inspan delete -f FILE` removes it.",
           .options = {json_option(*args)}},
          args, list_fleets),
      {with_client({.name = "delete",
                    .summary = "Delete a fleet that rents its machines; no job is stopped",
                    .options = {{"NAME", &args->name, "", "The fleet", true},
                                {"-y,--yes", &args->yes, "", "Do not ask for confirmation"}}},
                   args, remove_fleet),
       with_client({.name = "resume",
                    .summary = "Let a fleet rent again after its machines kept failing",
                    .options = {{"NAME", &args->name, "", "The fleet", true}}},
                   args, resume_fleet)});
}

}  // namespace inspan::cli
