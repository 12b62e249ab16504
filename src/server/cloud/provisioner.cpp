#include "server/cloud/provisioner.h"

#include <algorithm>
#include <future>

#include "base/os/log.h"
#include "base/os/redaction.h"
#include "protocol/api/token.h"
#include "server/cloud/backends/aws/aws.h"
#include "server/cloud/backends/command/command.h"
#include "server/cloud/backends/kubernetes/kubernetes.h"
#include "server/cloud/backends/lambda/lambda.h"
#include "server/server.h"
#include "server/store/tokens.h"

namespace inspan::server {

using Type = config::BackendSettings::Type;

Renter::Renter(Server& server, int tunnel_port, std::string authority)
    : server_(server),
      authority_(std::move(authority)),
      catalogs_(std::in_place, server, backends_),
      tunnels_(server.loop, server.folder, tunnel_port, [this](const std::string& id) { on_tunnel_failure(id); }) {}

Result<std::unique_ptr<Renter>> Renter::open(Server& server, int tunnel_port, std::string authority) {
  std::unique_ptr<Renter> renter(new Renter(server, tunnel_port, std::move(authority)));
  const backends::Context context{tag_of(server.cluster), renter->stopping_.get_token()};
  for (const config::BackendSettings& backend : server.settings.backends) {
    if (backend.type == Type::lambda || server.settings.tunnels_to(backend)) {
      const Result<std::string> key = ensure_ssh_key(server.folder);
      if (!key)
        return fail(key.error().kind, "backend {} needs OpenSSH's client: {}", backend.name, key.error().message);
      renter->public_key_ = *key;
    }
    if (backend.type == Type::kubernetes) {
      INSPAN_TRY(made, backends::make_kubernetes(backend, context));
      renter->backends_[backend.name] = std::move(made);
      continue;
    }
    constexpr std::array kMakers{backends::make_command, backends::make_aws, backends::make_lambda};
    renter->backends_[backend.name] = kMakers.at(static_cast<std::size_t>(backend.type))(backend, context);
  }
  return renter;
}

autoscaler::Sellers Renter::sellers() {
  autoscaler::Sellers all;
  for (const auto& [name, backend] : backends_) all[name].traits = backend->traits();
  catalogs_->read_into(all);
  return all;
}

void Renter::start(const std::vector<Rental>& rentals) {
  for (const Rental& rental : rentals) keep_tunnel(rental.id, rental);
  catalogs_->start();
  started_.count_down();
}

const config::BackendSettings* Renter::settings_of(const std::string& backend) const {
  const auto& all = server_.settings.backends;
  const auto found = std::ranges::find(all, backend, &config::BackendSettings::name);
  return found == all.end() ? nullptr : &*found;
}

void Renter::keep_tunnel(const std::string& id, const std::optional<Rental>& rental) {
  const config::BackendSettings* backend = rental ? settings_of(rental->lease.offer.backend) : nullptr;
  const bool wanted = backend != nullptr && server_.settings.tunnels_to(*backend) && rental->stage != Stage::deleting;
  server_.loop.post([this, id, kept = wanted ? rental : std::nullopt] {
    if (stopping_.stop_requested()) return;
    tunnels_.set(id, kept ? kept->address : "");
    kept ? void(tunnelled_[id] = *kept) : void(tunnelled_.erase(id));
  });
}

// Asks the backend to let the server through the machine's firewall, in case that is why the tunnel failed. Only one
// such call runs at a time.
void Renter::on_tunnel_failure(const std::string& id) {
  if (is_admitting_.exchange(true)) return;
  start_runner([this, rental = tunnelled_.at(id)] {
    const std::string error = os::redacted(backends_.at(rental.lease.offer.backend)->admit_server(rental).message);
    if (std::exchange(admission_error_, error) != error && !error.empty())
      log::warn("the firewall of {} may not admit the server: {}", rental.node, error);
    is_admitting_ = false;
  });
}

void Renter::start_runner(std::function<void()> work) {
  const std::scoped_lock lock(mutex_);
  if (stopping_.stop_requested()) return;
  runners_.remove_if([](const Runner& runner) { return runner.ended.load(); });
  Runner& runner = runners_.emplace_back();
  runner.thread = std::jthread([this, own = std::move(work), &runner] {
    started_.wait();
    own();
    runner.ended = true;
  });
}

void Renter::carry_out(const control::Outcome& outcome) {
  for (const auto& [id, rental] : outcome.changes.rentals) keep_tunnel(id, rental);
  for (const Errand& errand : outcome.errands) start_runner([this, errand] { run(errand); });
}

// Returns the secret of the instance's join token. It is derived and not random, so that a repeated request to create
// the machine is identical.
std::string Renter::join_secret(const Rental& rental) const {
  return server_.sealer.derive("join " + rental.id).substr(0, 40);
}

// Stores the machine's join token, and then asks the backend to create the machine.
Answer Renter::create(const Errand& errand) {
  const Rental& rental = errand.rental;
  const bool tunnel = server_.settings.tunnels_to(*settings_of(errand.backend));
  const backends::Joining joining{
      tunnel ? fmt::format("https://127.0.0.1:{}", backends::kTunnelPort) : server_.public_url,
      api::token_of(TokenKind::join, join_secret(rental), server_.fingerprint),
      tunnel || !server_.settings.tls_certificate ? authority_ : "", public_key_, tunnel};
  const auto issued = std::make_shared<std::promise<Result<>>>();
  server_.engine->apply(
      [rental, hash = api::hash_of(joining.token)](Step& step) -> Result<> {
        const control::RentalState* current = step.state.cloud.rental_of(rental.node);
        if (current == nullptr || current->record.id != rental.id)
          return fail(ErrorKind::conflict, "it is no longer wanted");
        INSPAN_TRY(known, store::find_token(step.db, hash));
        if (known) return {};
        const Token token{.kind = TokenKind::join,
                          .subject = rental.node,
                          .fleet = rental.fleet,
                          .created_at = step.now,
                          .for_rental = true};
        return store::add_token(step.db, hash, token).map([](std::int64_t /*unused*/) {});
      },
      [issued](Result<> result) { issued->set_value(std::move(result)); });
  std::future<Result<>> result = issued->get_future();
  while (result.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready) {
    if (stopping_.stop_requested()) return {Answer::Kind::busy};
  }
  const Result<> stored = result.get();
  return stored ? backends_.at(errand.backend)->create(rental, joining)
                : Answer{Answer::Kind::busy, stored.error().message};
}

void Renter::run(const Errand& errand) {
  using Kind = Errand::Kind;
  backends::Backend& backend = *backends_.at(errand.backend);
  Answer answer;
  if (errand.kind == Kind::create) answer = create(errand);
  if (errand.kind == Kind::attach) answer = backend.attach(errand.rental);
  if (errand.kind == Kind::remove) answer = backend.remove(errand.rental);
  if (errand.kind == Kind::list) answer = backend.list(errand.regions);
  if (errand.kind == Kind::create_volume) answer = backend.create_volume(errand.volume);
  if (errand.kind == Kind::remove_volume) answer = backend.remove_volume(errand.volume);
  if (stopping_.stop_requested()) return;
  answer.message = os::redacted(answer.message, {join_secret(errand.rental)});
  for (Sighting& machine : answer.machines) machine.message = os::redacted(machine.message);
  for (auto& [region, cause] : answer.unlisted) cause = os::redacted(cause);
  server_.engine->tell([errand, answer](Step& step) { control::on_answer(step.state, errand, answer, step.now); });
}

void Renter::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_.request_stop();
  }
  catalogs_.reset();
  tunnels_.close_all();
  runners_.clear();
}

}  // namespace inspan::server
