#include "cli/commands/cluster/fleet_apply.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include <boost/algorithm/string/case_conv.hpp>

#include "base/json/text.h"
#include "base/os/system.h"
#include "base/text/text.h"
#include "cli/imports.h"
#include "protocol/api/nodes.h"
#include "protocol/ssh/installation.h"
#include "term/flags/command.h"

namespace inspan::cli {
namespace {

constexpr std::size_t kMaxParallelHosts = 16;
constexpr Duration kAgentConnectTimeout = std::chrono::minutes(1);

// The plan for one host, and its outcome.
struct HostChange {
  api::FleetHost host;
  const SshHost* wanted = nullptr;  // Null for a host that the file no longer lists.
  bool known = false;               // An earlier apply recorded this host.
  bool connected = false;
  bool started = false;
  bool forgotten = false;
  Result<std::string> outcome;
};

// Derives a node's name from the host's name and port, so that it stays the same when other hosts are added or removed.
std::string node_name(const SshHost& host) {
  std::string name = boost::to_lower_copy(host.login.hostname);
  std::ranges::replace_if(
      name, [](char letter) { return std::isalnum(letter) == 0 && letter != '.' && letter != '_'; }, '-');
  name.erase(0, name.find_first_not_of("-._"));
  return host.login.port.value_or(22) == 22 ? name : fmt::format("{}-{}", name, *host.login.port);
}

bool is_connected(const api::ClusterState& state, const std::string& fleet, const std::string& name) {
  const auto node = std::ranges::find(state.nodes, name, &api::NodeView::name);
  return node != state.nodes.end() && node->fleet == fleet && node->status != NodeStatus::unknown &&
         node->status != NodeStatus::lost;
}

Result<std::vector<HostChange>> plan(Client& client, const FleetSpec& fleet) {
  INSPAN_TRY(earlier, client.call(api::kFleetHosts, {fleet.name}));
  INSPAN_TRY(state, client.call(api::kClusterState));
  std::vector<HostChange> work;
  for (const SshHost& host : fleet.hosts) {
    const std::string node = node_name(host);
    if (std::ranges::any_of(work, [&](const HostChange& other) { return other.host.node == node; })) {
      return fail(ErrorKind::invalid,
                  "two hosts would both be node {}; give them different names in your SSH configuration", node);
    }
    const bool known = std::erase_if(earlier.hosts, [&](const api::FleetHost& old) { return old.node == node; }) > 0;
    work.push_back({{node, host.login, host.proxy_jump}, &host, known, is_connected(state, fleet.name, node)});
  }
  for (api::FleetHost& old : earlier.hosts) work.push_back({.host = std::move(old), .known = true});
  return work;
}

std::vector<std::string> agent_arguments(const FleetSpec& fleet, const HostChange& work, const std::string& server) {
  const SshHost& host = *work.wanted;
  std::vector<std::string> words{"--server", server, "--name", work.host.node};
  if (const auto address = host.internal_ip ? host.internal_ip : fleet.network)
    words.insert(words.end(), {"--address", *address});
  if (host.blocks)
    words.insert(words.end(), {"--blocks", host.blocks == kAutoBlocks ? "auto" : std::to_string(*host.blocks)});
  for (const auto& [name, value] : fleet.labels) words.push_back(fmt::format("--label={}={}", name, value));
  if (fleet.health_check) words.push_back("--health-check=" + *fleet.health_check);
  for (const auto& [flag, duration] :
       {std::pair("timeout", fleet.health_check_timeout), {"interval", fleet.health_check_interval}}) {
    if (duration)
      words.push_back(
          fmt::format("--health-check-{}={}s", flag, std::chrono::ceil<std::chrono::seconds>(*duration).count()));
  }
  return words;
}

Result<std::string> install(const FleetSpec& fleet, HostChange& work, const api::NewToken& join,
                            const std::string& digest) {
  const std::string& node = work.host.node;
  INSPAN_TRY(installation, ssh::Installation::inspect({work.host.login, work.host.proxy_jump}, node));
  const std::vector<std::string> arguments = agent_arguments(fleet, work, join.server);
  const std::string rights =
      installation.as_root() ? "" : "; without root or sudo it runs only administrators' jobs and enforces no limit";
  if (installation.has_programs(digest) && installation.has_arguments(arguments) && work.connected)
    return "unchanged" + rights;
  if (!installation.has_programs(digest)) {
    note(node + ": copying the agent");
    INSPAN_CHECK(installation.copy_programs(digest));
  }
  note(node + ": starting the agent");
  INSPAN_CHECK(installation.start(arguments, join.token).map_error([&](Error error) {
    if (join.server.starts_with("http:") && error.message.starts_with("cannot reach")) {
      error.message += "; the server listens only on loopback, so start it with --listen 0.0.0.0:3000";
    }
    return error;
  }));
  work.started = true;
  return (work.known ? "updated" : "added") + rights;
}

// Removes the agent from a host. Its token is revoked by now, so an agent that cannot be reached does no harm.
std::string uninstall(const api::FleetHost& host) {
  const Result<> removed =
      ssh::Installation::inspect({host.login, host.proxy_jump}, host.node).and_then(&ssh::Installation::remove);
  return removed ? "removed" : "removed from the cluster, but its files are left: " + removed.error().message;
}

// Removes a node from the cluster. It is drained first, so that a node that is busy now can be removed by applying
// again later.
void drain_and_remove(Client& client, HostChange& work) {
  std::ignore = client.call(api::kDrainNode, {work.host.node});
  const auto removed = client.call(api::kRemoveNode, {work.host.node});
  work.forgotten = removed || removed.error().kind == ErrorKind::not_found;
  if (!work.forgotten)
    work.outcome = fail(removed.error().kind, "the node is draining; apply the file again once the node is idle ({})",
                        removed.error().message);
}

Result<> save_host_list(Client& client, const std::string& fleet, const std::vector<HostChange>& work) {
  api::FleetHosts hosts;
  for (const HostChange& each : work) {
    if (!each.forgotten) hosts.hosts.push_back(each.host);
  }
  return client.call(api::kSetFleetHosts, {fleet}, hosts).map([](api::None /*unused*/) {});
}

Result<> await_agents(Client& client, const std::string& fleet, std::vector<HostChange>& work) {
  const auto deadline = os::Steady::now() + kAgentConnectTimeout;
  while (true) {
    INSPAN_TRY(state, client.call(api::kClusterState));
    const auto missing = [&](const HostChange& each) {
      return each.started && !is_connected(state, fleet, each.host.node);
    };
    if (std::ranges::none_of(work, missing)) return {};
    if (os::Steady::now() < deadline) {
      client.sleep(std::chrono::milliseconds(100));
      continue;
    }
    for (HostChange& each : work) {
      if (missing(each))
        each.outcome =
            fail(ErrorKind::failed,
                 "its agent joined but has not connected; see agent.log or the systemd journal on that host");
    }
    return {};
  }
}

Result<> execute_plan(Client& client, const FleetSpec& fleet, std::vector<HostChange>& work) {
  INSPAN_TRY(digest, ssh::digest_of_programs());
  // The list is saved before any host is touched, so that a host that is left half done is still known.
  INSPAN_CHECK(save_host_list(client, fleet.name, work));
  INSPAN_TRY(join, client.call(api::kJoinToken, {}, {fleet.name, std::chrono::hours(2)}));
  for (HostChange& each : work) {
    if (each.wanted == nullptr) drain_and_remove(client, each);
  }
  {
    std::atomic<std::size_t> next = 0;
    std::vector<std::jthread> threads(std::min(kMaxParallelHosts, work.size()));
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (std::size_t i = next++; i < work.size(); i = next++) {
          if (work[i].wanted != nullptr) work[i].outcome = install(fleet, work[i], join, digest);
          if (work[i].forgotten) work[i].outcome = uninstall(work[i].host);
        }
      });
    }
  }
  INSPAN_CHECK(client.call(api::kRevokeToken, {join.id}));
  if (std::ranges::any_of(work, &HostChange::forgotten)) INSPAN_CHECK(save_host_list(client, fleet.name, work));
  return await_agents(client, fleet.name, work);
}

void report(const std::vector<HostChange>& work, bool json, const char* title) {
  Table table({{"NODE"}, {title, Fit::wrap}});
  boost::json::array rows;
  for (const HostChange& each : work) {
    const std::string text = each.outcome ? *each.outcome : "failed: " + each.outcome.error().message;
    table.add({each.host.node, {text, each.outcome ? Colour::none : Colour::red}});
    rows.emplace_back(
        boost::json::object{{"node", each.host.node}, {"ok", each.outcome.has_value()}, {"outcome", text}});
  }
  print(json ? json::indented(rows) + "\n" : table.render());
}

}  // namespace

Result<int> apply_fleet(Client& client, const FleetSpec& fleet, const ConfirmOptions& confirm_options) {
  INSPAN_TRY(work, plan(client, fleet));
  if (work.empty()) return fail(ErrorKind::not_found, "no fleet named {} has been applied", fleet.name);
  for (HostChange& each : work)
    each.outcome = each.wanted == nullptr ? "remove" : each.known ? "update if it differs" : "add";
  if (confirm_options.dry_run || !confirm_options.json) report(work, confirm_options.json, "PLAN");
  if (confirm_options.dry_run) return 0;
  INSPAN_CHECK(term::require_consent(
      confirm_options.yes, fmt::format("{} fleet {}?", fleet.hosts.empty() ? "Delete" : "Apply", fleet.name)));
  INSPAN_CHECK(execute_plan(client, fleet, work));
  if (!confirm_options.json) print("\n");
  report(work, confirm_options.json, "RESULT");
  return std::ranges::all_of(work, [](const HostChange& each) { return each.outcome.has_value(); }) ? 0
                                                                                                    : flags::kFailure;
}

}  // namespace inspan::cli
