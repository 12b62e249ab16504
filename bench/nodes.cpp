// inspan-bench-nodes URL JOIN_TOKEN COUNT: so many nodes with 8 GPUs, each on a connection of its own. They have the
// agent's own link, ledger and sender of samples, and no processes: a job starts at once and is sampled every second.
// One whose command is `true` ends at once too, and one whose command begins with `wait` is taken but never starts.
#include "protocol/api/nodes.h"

#include <cstdio>
#include <deque>
#include <set>

#include "agent/link/sample_sender.h"
#include "agent/link/server_link.h"
#include "base/json/codec.h"
#include "base/net/http_client.h"
#include "protocol/agent_sync/agent_sync.h"
#include "protocol/api/token.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;

constexpr int kGpus = 8;
constexpr int kJoiningAtOnce = 64;

Hardware hardware_of(int node) {
  Hardware hardware{.cpus = kCore * 128,
                    .memory = kGigabyte * 1024,
                    .enforcement = {true, true, true},
                    .address = fmt::format("10.0.{}.{}", node / 250, node % 250 + 1),
                    .labels = {{"rack", fmt::format("r{}", node / 20)}}};
  for (int index = 0; index < kGpus; ++index) {
    Gpu& gpu = hardware.gpus.emplace_back(Gpu{.uuid = fmt::format("GPU-{:08x}-0000-0000-0000-{:012x}", node, index),
                                              .index = index,
                                              .device_minor = index,
                                              .name = "H100",
                                              .product = "NVIDIA H100 80GB HBM3",
                                              .memory = kGigabyte * 80,
                                              .compute_capability = ComputeCapability{9, 0},
                                              .pci_address = fmt::format("0000:{:02x}:00.0", 16 * index + 8),
                                              .numa_node = index / 4});
    for (int peer = 0; peer < kGpus; ++peer) {
      if (peer != index) gpu.links.push_back({peer, LinkKind::nvlink, 18});
    }
  }
  return hardware;
}

class Node {
 public:
  Node(net::Loop& loop, const std::vector<net::Address>& servers, const std::string& token, int number)
      : number_(number),
        server_link_(loop, servers, token,
                     {[this](api::FromServer& message) { return on_message(message); }, [] {},
                      [](const net::ChannelPtr& /*unused*/) {}, [](const Error& /*unused*/) {}}),
        second_(loop),
        gauges_due_(loop) {
    server_link_.dial();
    second_.set(Duration(number * 7 % 1000), [this] { take_samples(); });
  }

 private:
  Result<> on_message(api::FromServer& message) {
    if (message.pace) samples_.set_pace(*message.pace);
    if (message.welcome) {
      server_link_.send(api::kControlChannel, {.hello = Hello{"first", hardware_of(number_), ledger_.on_connected()}});
      samples_.on_connected();
      send_gauges();
    }
    if (const auto& job = message.assignment) {
      const std::string& command = job->spec.commands.at(0);
      if (command.starts_with("wait")) waiting_.insert(job->key);
      if (!command.starts_with("wait") && command != "true") lasting_[job->key] = job->grant.devices;
    }
    if (message.watch) samples_.watch(*message.watch);
    if (message.samples_stored) samples_.on_stored();
    if (!message.orders) return {};
    INSPAN_TRY(orders, ledger_.on_orders(*message.orders));
    for (const Order& order : orders) carry_out(order);
    if (auto report = ledger_.take_report()) server_link_.send(api::kControlChannel, {.report = std::move(report)});
    return {};
  }

  void carry_out(const Order& order) {
    if (order.want == DesiredState::forget) return samples_.forget(order.key);
    if (order.want == DesiredState::run && waiting_.erase(order.key) > 0) return;
    Progress progress{.started_at = os::now()};
    if (order.want != DesiredState::run) lasting_.erase(order.key);
    if (!lasting_.contains(order.key)) progress.ending = ExitStatus{.at = os::now(), .exit_code = 0};
    ledger_.on_progress(order.key, progress);
  }

  void take_samples() {
    second_.set(1s, [this] { take_samples(); });
    const Time now = os::now();
    const std::int64_t wobble = now.time_since_epoch().count() % 13;
    for (const auto& [key, devices] : lasting_) {
      Sample sample{now, 1s, constant_over(3000 + wobble, 1s),
                    constant_over((kGigabyte * 20).value + wobble * 4096, 1s)};
      for (const DeviceGrant& device : devices)
        sample.gpus.push_back(
            {device.index, constant_over(80 + wobble, 1s), constant_over((kGigabyte * 60).value, 1s)});
      samples_.add(key, sample);
    }
  }

  void send_gauges() {
    if (!server_link_.connected()) return;
    std::vector<GpuGauges> gauges;
    for (const auto& [key, devices] : lasting_) {
      for (const DeviceGrant& device : devices)
        gauges.push_back({device.uuid, kGigabyte * 60, 85, 40, {{key, kGigabyte * 60, 85}}});
    }
    server_link_.send(api::kSampleChannel, {.gauges = std::move(gauges)});
    gauges_due_.set(samples_.pace(), [this] { send_gauges(); });
  }

  int number_;
  ServerLink server_link_;
  AgentSync ledger_;
  SampleSender samples_{server_link_};
  std::map<AttemptKey, std::vector<DeviceGrant>> lasting_;
  std::set<AttemptKey> waiting_;
  net::Timer second_;
  net::Timer gauges_due_;
};

struct Fleet {
  std::vector<net::Address> servers;
  std::string join_token;
  int count = 0;
  int asked = 0;
  net::Loop loop;
  std::deque<net::HttpClient> clients;
  std::deque<Node> nodes;

  void join_next(net::HttpClient& client) {
    if (asked == count) return;
    const int number = asked++;
    const std::string own = api::make_token(api::TokenKind::node, api::fingerprint_in(join_token));
    const api::JoinRequest request{api::kProtocolVersion, fmt::format("node-{}", number), api::hash_token(own)};
    client.send({std::string(api::kJoin.method),
                 api::target_of(api::kJoin, "{}"),
                 {{"authorization", "Bearer " + join_token}},
                 json::encode(request)},
                1min, [this, &client, own, number](const Result<net::Response>& answer) {
                  if (!answer || answer->status != 200) {
                    fmt::print(stderr, "cannot join: {}\n", answer ? answer->body : answer.error().message);
                    return loop.stop();
                  }
                  nodes.emplace_back(loop, servers, own, number);
                  join_next(client);
                });
  }
};

}  // namespace
}  // namespace inspan::agent

int main(int argc, char** argv) {
  using namespace inspan;
  const auto servers = net::parse_server_urls(argc == 4 ? argv[1] : "");
  if (!servers) return 2;
  os::raise_open_file_limit();
  agent::Fleet fleet{*servers, argv[2], std::stoi(argv[3])};
  for (int client = 0; client < agent::kJoiningAtOnce; ++client)
    fleet.join_next(fleet.clients.emplace_back(fleet.loop, fleet.servers, api::fingerprint_in(fleet.join_token)));
  fleet.loop.run();
  return 1;
}
