// The agent protocol. An input is a message on each line, which goes through the real checks into the real core.
#include <ranges>
#include <set>

#include "base/json/codec.h"
#include "core/control/control.h"
#include "core/control/nodes/capacity.h"
#include "fuzz/targets.h"
#include "protocol/agent_sync/agent_sync.h"
#include "server/agents/validate.h"
#include "server/http/views/run_view.h"
#include "server/store/chunk.h"

namespace inspan::fuzz {
namespace {

template <class Message, class Take>
void each_message(std::string_view bytes, Take take) {
  for (const auto line : std::views::split(bytes, '\n')) {
    const Result<Message> message = json::decode<Message>({line.begin(), line.end()});
    if (message) take(*message);
  }
}

// Runs that wait for whatever node says hello.
control::State waiting_cluster(Time now) {
  control::State state = control::restore({}, {}, now);
  for (const int gpus : {0, 1, 2}) {
    Submission submission{.project = "main", .user = "ann"};
    submission.spec.commands = {"true"};
    submission.spec.retry = Retry();
    if (gpus > 0) submission.spec.resources.gpu = GpuRequest{.count = {gpus, gpus}};
    invariant(control::on_submit(state, std::move(submission), now).has_value(), "a run may wait for a node");
  }
  state.next_run = state.next_run.next().next();  // as after a restore, so that the two runs in between can be adopted
  control::finish_step(state, now);
  return state;
}

}  // namespace

void from_agent(std::string_view bytes) {
  Time now(std::chrono::years(57));
  static const control::State kWaiting = waiting_cluster(now);
  control::State state = kWaiting;
  control::Peer peer{"node", "fleet"};
  each_message<api::FromAgent>(bytes, [&](api::FromAgent message) {
    if (!server::validate_message(message, now)) return;
    now += std::chrono::seconds(20);
    if (message.hello) peer.link = peer.link.next();
    if (message.hello) control::on_hello(state, peer, *message.hello, now, {RunId(4), RunId(5)});
    if (message.report) control::on_report(state, peer, *message.report, now);
    for (const api::SampleBatch& batch : message.samples.value_or(std::vector<api::SampleBatch>()))
      invariant(store::unpack(store::pack(batch.samples)).has_value(), "samples that are stored can be read");
    for (const auto& [id, run] : state.runs) server::view_of(run);
    const control::StepResult outcome = control::finish_step(state, now);
    // One that could not would stop the next server from starting.
    for (const Attempt& attempt : outcome.changes.attempts)
      invariant(json::decode<Attempt>(json::encode(attempt)) == attempt, "an attempt is read as it was stored");
    for (const Node& node : outcome.changes.nodes)
      invariant(json::decode<Node>(json::encode(node)) == node, "a node is read as it was stored");
    control::node_capacities(state);
  });
}

void from_server(std::string_view bytes) {
  AgentSync ledger;
  std::set<AttemptKey> here;
  each_message<api::FromServer>(bytes, [&](const api::FromServer& message) {
    if (message.welcome) ledger.on_connected();
    for (const Order& order : ledger.on_orders(message.orders.value_or(Orders())).value_or(std::vector<Order>())) {
      if (order.want == DesiredState::run) invariant(here.insert(order.key).second, "an attempt is not started twice");
      if (order.want == DesiredState::kill) ledger.on_progress(order.key, {.ending = ExitStatus()});
      if (order.want == DesiredState::forget) here.erase(order.key);
    }
    ledger.take_report();
  });
}

}  // namespace inspan::fuzz
