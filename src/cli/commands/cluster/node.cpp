// `inspan node` makes join tokens, and drains, resumes, resets, prices and removes nodes.
#include <thread>
#include <utility>

#include "base/os/system.h"
#include "base/text/text.h"
#include "cli/commands/cluster/admin.h"
#include "config/schema/codecs.h"
#include "protocol/api/nodes.h"

namespace inspan::cli {
namespace {

struct NodeArgs : CommonArgs {
  std::string name;
  std::optional<std::string> fleet;
  std::optional<std::string> expires;
  std::optional<std::string> pause;
  std::optional<int> gpu;
  bool force = false;
  bool off = false;
  std::string price;
};

Result<> token(Client& client, const NodeArgs& args) {
  INSPAN_TRY(lasts, parse_duration_flag("--expires", args.expires));
  const api::JoinTokenRequest usual;
  return client.call(api::kJoinToken, {}, {args.fleet.value_or(usual.fleet), lasts.value_or(usual.lasts_ms)})
      .map([&](const api::NewToken& made) { print_token(made, args, "sudo inspan agent"); });
}

Result<> drain(Client& client, const NodeArgs& args) {
  if (args.gpu) {
    return print_on_success(client.call(api::kDrainGpu, {args.name, *args.gpu}),
                            fmt::format("GPU {} of {} takes no new work; its jobs keep running", *args.gpu, args.name));
  }
  return print_on_success(client.call(api::kDrainNode, {args.name}),
                          args.name + " takes no new work; its jobs keep running");
}

Result<> resume_node(Client& client, const NodeArgs& args) {
  if (args.gpu) {
    return print_on_success(client.call(api::kResumeGpu, {args.name, *args.gpu}),
                            fmt::format("GPU {} of {} takes work again", *args.gpu, args.name));
  }
  return print_on_success(client.call(api::kResumeNode, {args.name}), args.name + " takes work again");
}

// Orders a reset, polls it to its end, and shows each step.
Result<> reset(Client& client, const NodeArgs& args) {
  constexpr Duration kFirstInterval{50};
  constexpr Duration kMaxInterval{1000};
  constexpr Duration kAgentTimeout = std::chrono::seconds(30);
  INSPAN_TRY(pause, parse_duration_flag("--pause", args.pause));
  INSPAN_TRY(ordered, client.call(api::kResetNode, {args.name}, {args.gpu, pause.value_or(Duration())}));
  ResetProgress progress = ordered;
  auto heard_at = os::Steady::now();
  for (Duration interval = kFirstInterval; progress.status == ResetStatus::running;) {
    std::this_thread::sleep_for(std::exchange(interval, std::min(interval * 2, kMaxInterval)));
    INSPAN_TRY(cluster, client.call(api::kClusterState));
    const auto node = std::ranges::find(cluster.nodes, args.name, &api::NodeView::name);
    if (node == cluster.nodes.end()) return fail(ErrorKind::not_found, "{} has been removed", args.name);
    if (node->reset && node->reset->id > ordered.id)
      return fail(ErrorKind::failed, "a newer reset of {} has ended the pause early", args.name);
    const bool is_connected = node->status != NodeStatus::unknown && node->status != NodeStatus::lost;
    if (is_connected && node->reset && node->reset->id == ordered.id && node->reset != ordered) {
      heard_at = os::Steady::now();
      if (node->reset != progress && node->reset->status == ResetStatus::running && !args.json)
        fmt::print(stderr, "{}: {}\n", args.name, node->reset->message);
      progress = *node->reset;
    } else if (os::Steady::now() - heard_at > kAgentTimeout) {
      return fail(ErrorKind::unavailable,
                  "the agent of {} has not reported on the reset for {}; it may be down, or older than the server",
                  args.name, to_text(kAgentTimeout));
    }
  }
  if (args.json) print_json(progress);
  if (progress.status == ResetStatus::failed) return fail(ErrorKind::failed, "{}: {}", args.name, progress.message);
  if (!args.json) print(fmt::format("{}: {}\n", args.name, progress.message));
  return {};
}

// Returns the node of that name, or else all nodes of the fleet of that name.
Result<std::vector<api::NodeView>> nodes_named(Client& client, const std::string& name) {
  INSPAN_TRY(cluster, client.call(api::kClusterState));
  const bool is_node = std::ranges::count(cluster.nodes, name, &api::NodeView::name) > 0;
  std::erase_if(cluster.nodes, [&](const api::NodeView& node) { return (is_node ? node.name : node.fleet) != name; });
  if (!cluster.nodes.empty()) return std::move(cluster.nodes);
  return fail(ErrorKind::not_found, "there is no node or fleet '{}'; `inspan fleet` lists them", printable(name));
}

Result<> allow_unisolated(Client& client, const NodeArgs& args) {
  INSPAN_TRY(nodes, nodes_named(client, args.name));
  for (const api::NodeView& node : nodes) {
    INSPAN_CHECK(print_on_success(client.call(args.off ? api::kForbidUnisolated : api::kAllowUnisolated, {node.name}),
                                  fmt::format("{} takes ordinary users' jobs {} isolate their GPUs", node.name,
                                              args.off ? "only if it can" : "even if it cannot")));
  }
  return {};
}

Result<> price(Client& client, const NodeArgs& args) {
  INSPAN_TRY(amount, args.price == "off" ? Microdollars{}
                                         : config::kDollars.read(config::Field::from_flag("DOLLARS", args.price)));
  const api::PriceRequest request{args.price == "off" ? std::nullopt : std::optional(in_dollars(amount))};
  INSPAN_TRY(nodes, nodes_named(client, args.name));
  for (const api::NodeView& node : nodes) {
    INSPAN_CHECK(
        print_on_success(client.call(api::kPriceNode, {node.name}, request),
                         node.name + (request.price ? " costs " + to_text(amount) + " an hour" : " has no price")));
  }
  return {};
}

Result<> remove_node(Client& client, const NodeArgs& args) {
  return print_on_success(client.call(api::kRemoveNode, {args.name, args.force}),
                          "Removed " + args.name + " and revoked its token");
}

}  // namespace

flags::Command node_command() {
  const auto args = std::make_shared<NodeArgs>();
  const flags::Option name{"NAME", &args->name, "", "The node", true};
  const flags::Option gpu{"--gpu", &args->gpu, "INDEX", "Only this GPU of the node"};
  return {
      .name = "node",
      .summary = "Add, drain, resume, reset, price and remove nodes",
      .examples = "`inspan fleet` and `inspan status` list the nodes.",
      .commands = {
          with_client(
              {.name = "token",
               .summary = "Print a token that lets new nodes join",
               .options = {{"--fleet", &args->fleet, "NAME", "The fleet that the nodes join (default: default)"},
                           {"--expires", &args->expires, "DURATION", "How long the token is valid (default: 24h)"},
                           json_option(*args)}},
              args, token),
          with_client({.name = "drain", .summary = "Stop placing new jobs on a node or a GPU", .options = {name, gpu}},
                      args, drain),
          with_client({.name = "resume", .summary = "Put a node or a GPU back in service", .options = {name, gpu}},
                      args, resume_node),
          with_client(
              {.name = "reset",
               .summary = "Make a node close the GPU driver, then find and test its GPUs again",
               .options = {name,
                           {"--gpu", &args->gpu, "INDEX", "Also reset this GPU, which must have no job"},
                           {"--pause", &args->pause, "DURATION", "Keep the driver closed for this long, up to 1h"},
                           json_option(*args)}},
              args, reset),
          with_client(
              {.name = "price",
               .summary = "Set the hourly price of a machine that you own",
               .options = {{"NAME", &args->name, "", "A node, or a fleet to mean all its nodes", true},
                           {"DOLLARS", &args->price, "", "The price, such as 3.20, or off to remove it", true}}},
              args, price),
          with_client({.name = "allow-unisolated",
                       .summary = "Let a node that cannot isolate its GPUs take ordinary users' jobs",
                       .options = {{"NAME", &args->name, "", "A node, or a fleet to mean all its nodes", true},
                                   {"--off", &args->off, "", "Require isolation again"}}},
                      args, allow_unisolated),
          with_client({.name = "remove",
                       .summary = "Remove a node that has no jobs, and revoke its token",
                       .options = {name,
                                   {"--force", &args->force, "",
                                    "Also remove an unreachable node that has jobs; they end as interrupted"}}},
                      args, remove_node)}};
}

}  // namespace inspan::cli
