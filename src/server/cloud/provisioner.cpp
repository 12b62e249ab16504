#include "server/cloud/provisioner.h"

#include <algorithm>

#include "base/os/log.h"
#include "base/os/redaction.h"
#include "protocol/api/token.h"
#include "server/cloud/backends/backend_type.h"
#include "server/store/tokens.h"

namespace inspan::server {

Provisioner::Provisioner(Dependencies dependencies)
    : uses_(std::move(dependencies)),
      catalogs_(std::in_place, uses_.engine, uses_.settings, uses_.folder, backends_, uses_.on_catalog_changed),
      tunnels_(uses_.loop, uses_.folder, uses_.tunnel_port, [this](const std::string& id) { on_tunnel_failure(id); }) {}

Result<std::unique_ptr<Provisioner>> Provisioner::open(const Dependencies& dependencies) {
  std::unique_ptr<Provisioner> provisioner(new Provisioner(dependencies));
  const backends::Context context{cluster_tag(dependencies.cluster.id), provisioner->stopping_.get_token()};
  for (const config::BackendSettings& backend : dependencies.settings.backends) {
    const backends::BackendType& type = backends::registry().type_of(backend);
    if (type.info.needs_ssh_key || dependencies.settings.tunnels_to(backend)) {
      const Result<std::string> key = ensure_ssh_key(dependencies.folder);
      if (!key)
        return fail(key.error().kind, "backend {} needs OpenSSH's client: {}", backend.name, key.error().message);
      provisioner->public_key_ = *key;
    }
    INSPAN_TRY(made, type.make(backend, context));
    provisioner->backends_[backend.name] = std::move(made);
  }
  return provisioner;
}

autoscaler::BackendInfos Provisioner::backend_infos() {
  autoscaler::BackendInfos all;
  for (const auto& [name, backend] : backends_) all[name].traits = backend->traits();
  catalogs_->read_into(all);
  return all;
}

void Provisioner::start(const std::vector<Instance>& instances) {
  for (const Instance& instance : instances) update_tunnel(instance.id, instance);
  catalogs_->start();
  started_.count_down();
}

const config::BackendSettings* Provisioner::settings_of(const std::string& backend) const {
  const auto& all = uses_.settings.backends;
  const auto found = std::ranges::find(all, backend, &config::BackendSettings::name);
  return found == all.end() ? nullptr : &*found;
}

void Provisioner::update_tunnel(const std::string& id, const std::optional<Instance>& instance) {
  const config::BackendSettings* backend = instance ? settings_of(instance->lease.offer.backend) : nullptr;
  const bool wanted =
      backend != nullptr && uses_.settings.tunnels_to(*backend) && instance->stage != InstanceStage::deleting;
  uses_.loop.post([this, id, kept = wanted ? instance : std::nullopt] {
    if (stopping_.stop_requested()) return;
    tunnels_.set(id, kept ? kept->address : "");
    kept ? void(tunnelled_[id] = *kept) : void(tunnelled_.erase(id));
  });
}

// Asks the backend to let the server through the machine's firewall, in case that is why the tunnel failed. Only one
// such call runs at a time.
void Provisioner::on_tunnel_failure(const std::string& id) {
  if (is_opening_firewall_.exchange(true)) return;
  start_call_thread([this, instance = tunnelled_.at(id)] {
    const std::string error =
        os::redacted(backends_.at(instance.lease.offer.backend)->allow_server_access(instance).message);
    if (std::exchange(firewall_error_, error) != error && !error.empty())
      log::warn("the firewall of {} may not admit the server: {}", instance.node, error);
    is_opening_firewall_ = false;
  });
}

void Provisioner::start_call_thread(std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  if (stopping_.stop_requested()) return;
  call_threads_.remove_if([](const CallThread& call_thread) { return call_thread.ended.load(); });
  CallThread& call_thread = call_threads_.emplace_back();
  call_thread.thread = std::jthread([this, own = std::move(work), &call_thread] {
    started_.wait();
    own();
    call_thread.ended = true;
  });
}

void Provisioner::on_committed(const control::StepResult& outcome) {
  for (const auto& [id, instance] : outcome.changes.instances) update_tunnel(id, instance);
  for (const BackendCall& call : outcome.backend_calls) start_call_thread([this, call] { run(call); });
}

// Returns the secret of the instance's join token. It is derived and not random, so that a repeated request to create
// the machine is identical.
std::string Provisioner::join_secret(const Instance& instance) const {
  return uses_.sealer.derive("join " + instance.id).substr(0, 40);
}

// Stores the machine's join token, and then asks the backend to create the machine.
BackendAnswer Provisioner::create(const BackendCall& call) {
  const Instance& instance = call.instance;
  const bool tunnel = uses_.settings.tunnels_to(*settings_of(call.backend));
  const backends::JoinConfig joining{
      tunnel ? fmt::format("https://127.0.0.1:{}", backends::kTunnelPort) : uses_.cluster.public_url,
      api::format_token(TokenKind::join, join_secret(instance), uses_.cluster.fingerprint),
      tunnel || !uses_.settings.tls_certificate ? uses_.authority : "", public_key_, tunnel};
  const Result<> stored = uses_.engine.commit_and_wait(
      [instance, hash = api::hash_token(joining.token)](Step& step) -> Result<> {
        const control::InstanceState* current = step.state.cloud.instance_of(instance.node);
        if (current == nullptr || current->record.id != instance.id)
          return fail(ErrorKind::conflict, "it is no longer wanted");
        INSPAN_TRY(known, store::find_token(step.db, hash));
        if (known) return {};
        const Token token{.kind = TokenKind::join,
                          .subject = instance.node,
                          .fleet = instance.fleet,
                          .created_at = step.now,
                          .for_rental = true};
        return store::add_token(step.db, hash, token).map([](TokenId /*unused*/) {});
      },
      [this] { return stopping_.stop_requested(); });
  return stored ? backends_.at(call.backend)->create(instance, joining)
                : BackendAnswer{BackendAnswer::Kind::busy, stored.error().message};
}

void Provisioner::run(const BackendCall& call) {
  using Kind = BackendCall::Kind;
  backends::Backend& backend = *backends_.at(call.backend);
  BackendAnswer answer;
  if (call.kind == Kind::create) answer = create(call);
  if (call.kind == Kind::attach) answer = backend.attach(call.instance);
  if (call.kind == Kind::remove) answer = backend.remove(call.instance);
  if (call.kind == Kind::list) answer = backend.list(call.regions);
  if (call.kind == Kind::create_volume) answer = backend.create_volume(call.volume);
  if (call.kind == Kind::remove_volume) answer = backend.remove_volume(call.volume);
  if (stopping_.stop_requested()) return;
  answer.message = os::redacted(answer.message, {join_secret(call.instance)});
  for (ListedInstance& machine : answer.machines) machine.message = os::redacted(machine.message);
  for (auto& [region, cause] : answer.unlisted) cause = os::redacted(cause);
  uses_.engine.post([call, answer](Step& step) { control::on_backend_answer(step.state, call, answer, step.now); });
}

void Provisioner::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_.request_stop();
  }
  catalogs_.reset();
  tunnels_.close_all();
  call_threads_.clear();
}

}  // namespace inspan::server
