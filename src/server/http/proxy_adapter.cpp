#include "server/http/proxy_adapter.h"

#include <future>
#include <set>

#include "base/text/template.h"
#include "core/control/services/services.h"
#include "protocol/api/link.h"
#include "protocol/session/splice/splice.h"
#include "server/agents/assignment.h"
#include "server/auth/access.h"
#include "server/http/views/run_view.h"

namespace inspan::server {
namespace {

// Returns a replica's probes with their variables filled in. A variable that cannot be resolved either has kept the
// replica from starting, or is sent empty.
std::vector<Probe> probes_of(const Sealer& sealer, store::Database& db, const Submission& replica) {
  std::optional<std::map<std::string, std::string>> variables;
  const auto fill_in = [&](std::string& text) {
    text = substitute(text, [&](const std::string& name) {
             if (!variables) variables = unseal_private(sealer, db, replica).value_or(api::RunSecrets()).env;
             return (*variables)[name.substr(name.find('.') + 1)];
           }).value_or(text);
  };
  std::vector<Probe> probes = replica.spec.service->all_probes();
  for (Probe& probe : probes) {
    fill_in(probe.url);
    if (probe.body) fill_in(*probe.body);
    for (Header& header : probe.headers) fill_in(header.value);
  }
  return probes;
}

// Turns each of the proxy's events into the control core's.
struct ApplyProxyEvent {
  control::State& state;
  Time now;

  void operator()(const proxy::ReplicaReady& event) const { control::on_ready(state, event.key, now); }
  void operator()(const proxy::ReplicaUnhealthy& event) const {
    control::on_replica_unhealthy(state, event.key, event.reason, now);
  }
  void operator()(const proxy::ReplicaDrained& event) const { control::on_drained(state, event.key, now); }
  void operator()(const proxy::ReplicasWanted& event) const {
    control::on_desired_replicas(state, event.service, event.group, event.count, event.reason, now);
  }
};

}  // namespace

ProxyAdapter::ProxyAdapter(Dependencies dependencies, StoreReaders readers, proxy::Settings settings)
    : uses_(std::move(dependencies)),
      reader_(std::vector{std::move(readers)}),
      proxy_(proxy::Proxy::start(std::move(settings), hooks())) {}

void ProxyAdapter::stop() {
  proxy_->stop();
  reader_.stop();
}

proxy::Hooks ProxyAdapter::hooks() {
  return {.authorize =
              [this](const proxy::Credential& credential, std::function<void(Result<Token>)> answer) {
                reader_.post([credential, answer = std::move(answer)](StoreReaders& store) {
                  answer(credential.token
                             ? authorize_member(store.state, *credential.token, credential.project)
                             : authorize_member(store.state, credential.authorization, credential.project));
                });
              },
          .rights_version = [this] { return uses_.auth_cache.generation(); },
          .sign = [this](const std::string& text) { return uses_.sealer.derive("service " + text); },
          .join_session =
              [this](const proxy::ReplicaInfo& replica, os::Fd socket) {
                uses_.loop.post(
                    [this, node = replica.node, key = replica.key, end = std::make_shared<os::Fd>(std::move(socket))] {
                      if (const auto channel = uses_.links.open_channel(node, api::kSessionChannel + to_text(key)))
                        session::splice(uses_.loop, channel, std::move(*end));
                    });
              },
          .report =
              [this](proxy::ProxyEvent reported) {
                uses_.engine.post([event = std::move(reported)](Step& step) {
                  std::visit(ApplyProxyEvent{step.state, step.now}, event);
                });
              },
          .busy_gpus =
              [this](const AttemptKey& key, std::function<void(std::optional<double>)> answer) {
                reader_.post([key, answer = std::move(answer)](StoreReaders& store) {
                  const Grant some{.devices = {{}}};
                  answer(used_now(store, key, some).value_or(api::Amounts()).gpus);
                });
              },
          .presence_at = [this](RunId run) { return uses_.idle_monitor.presence_at(run); },
          .return_to_api =
              [this](net::Upgraded connection) {
                connection.stream->move_to(uses_.loop);
                uses_.loop.post([this, back = std::move(connection)] { uses_.return_connection(back); });
              }};
}

// This waits until the proxy has been told of the services, so that the first request finds them.
void ProxyAdapter::start() {
  const auto told = std::make_shared<std::promise<void>>();
  const std::future<void> done = told->get_future();
  uses_.engine.post([this, told](Step& step) {
    for (const auto& [id, run] : step.state.runs) {
      if (run.state.serving && !is_final(run.state.status)) put(step.state, step.db, run);
    }
    told->set_value();
  });
  done.wait_for(std::chrono::seconds(5));
}

void ProxyAdapter::put(const control::State& state, store::Database& db, const Run& service) {
  proxy::ServiceInfo facts{service.id(), service.submission->project, service.submission->name, *service.spec().service,
                           service.state.serving->wanted};
  facts.is_stopping = service.state.verdict.has_value();
  for (const Run* replica : control::replicas_of(state, service)) {
    if (replica->state.status != Status::running) continue;
    const Attempt& job = replica->jobs.front();
    const Service& own = *replica->spec().service;
    facts.replicas.push_back({.key = job.key,
                              .name = replica->submission->name,
                              .node = job.node,
                              .port = own.port.value_or(job.grant.master_port.value_or(0)),
                              .ready = replica->state.replica->ready,
                              .is_draining = replica->state.replica->fate != ReplicaPhase::serves,
                              .gpus = job.grant.gpus(),
                              .start_timeout = own.start_timeout,
                              .probes = probes_of(uses_.sealer, db, *replica->submission)});
  }
  proxy_->put(std::move(facts));
}

void ProxyAdapter::on_committed(const control::State& state, store::Database& db, const Changes& changes) {
  std::set<RunId> services;
  for (const auto& [id, changed] : changes.runs) {
    if (changed.serving) services.insert(id);
    // A replica that has finished has also changed its service, which is then in the set already.
    if (changed.replica && !is_final(changed.status)) services.insert(*state.runs.at(id).submission->origin.parent);
  }
  for (const RunId id : services) {
    const auto live = state.runs.find(id);
    live == state.runs.end() ? proxy_->remove(id) : put(state, db, live->second);
  }
}

}  // namespace inspan::server
