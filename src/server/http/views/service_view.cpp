#include "server/http/views/service_view.h"

#include <algorithm>

#include "base/os/system.h"
#include "base/text/text.h"
#include "core/control/services/services.h"

namespace inspan::server {
namespace {

std::string link_for(Ide ide, const std::string& host, const std::string& folder) {
  if (ide == Ide::zed) return fmt::format("zed://ssh/{}{}", host, net::percent_encoded(folder));
  return fmt::format("{}://vscode-remote/ssh-remote+{}{}", name_of(ide), host, net::percent_encoded(folder));
}

const char* replica_state_of(const Run& replica) {
  if (replica.state.status == Status::terminating) return "stopping";
  if (replica.state.status == Status::pending) return "pending";
  if (replica.state.replica->fate == ReplicaPhase::drains) return "draining";
  return replica.state.replica->ready ? "ready" : "starting";
}

void add_version(const Run& service, api::ServiceView& view) {
  const Service& spec = *service.spec().service;
  const std::string& setback = service.state.serving->setback;
  view.auth = spec.auth;
  view.version = service.submission->origin.version;
  view.model = spec.model ? std::optional(spec.model->name) : std::nullopt;
  view.setback = setback.empty() ? std::nullopt : std::optional(printable(setback));
}

}  // namespace

void add_type(const Run& run, api::RunView& view) {
  const RunSpec& spec = run.spec();
  view.type = run.state.replica ? "replica" : spec.type();
  if (run.state.serving) add_version(run, view.service.emplace(api::ServiceView()));
  if (!spec.dev) return;
  // The suffix keeps the name from being that of another of the user's SSH hosts.
  const std::string host = view.name + ".inspan";
  api::EnvironmentView& environment =
      view.environment.emplace(api::EnvironmentView{.ide = spec.dev->ide,
                                                    .ssh = "ssh " + view.name,
                                                    .keeps_folder = spec.keeps_folder(),
                                                    .inactivity_duration_ms = spec.dev->inactivity_duration});
  if (run.jobs.empty() || !run.jobs.front().live() || !run.jobs.front().progress.folder.starts_with('/')) return;
  const std::string& folder = run.jobs.front().progress.folder;
  environment.folder = printable(folder);
  if (spec.dev->ide) environment.link = link_for(*spec.dev->ide, host, folder);
}

void add_replicas(const proxy::Proxy& proxy, const control::State& state, const Run& service, api::ServiceView& view) {
  // The version is set again, since the store was read a moment earlier. A rollout that has failed since must not pass
  // for one that has settled.
  add_version(service, view);
  view.settled = control::is_settled(state, service);
  view.wanted = control::wanted_replicas(service);
  for (const Run* replica : control::replicas_of(state, service)) {
    const Submission& submission = *replica->submission;
    api::ReplicaView& own = view.replicas.emplace_back(api::ReplicaView{
        submission.name, submission.origin.group, submission.origin.version, replica_state_of(*replica)});
    std::string reason = replica->state.reason;
    if (!replica->jobs.empty()) own.attempts = replica->jobs.front().key.number;
    if (replica->state.status == Status::pending) {
      reason = control::why_pending(state, *replica, os::now());
    } else {
      const Attempt& job = replica->jobs.front();
      own.node = job.node;
      own.gpus = static_cast<double>(job.grant.gpus().value) / kWholeGpu.value;
      if (reason.empty()) reason = job.progress.preparing;
    }
    if (!reason.empty()) own.reason = printable(reason);
  }
  proxy.describe(service.id(), view);
  view.ready = static_cast<int>(std::ranges::count(view.replicas, "ready", &api::ReplicaView::state));
  view.settled &= view.ready == view.wanted && view.url;
}

}  // namespace inspan::server
