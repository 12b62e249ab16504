#include "server/proxy/proxy.h"

#include <algorithm>
#include <list>
#include <mutex>
#include <thread>

#include "base/os/digest.h"
#include "base/os/log.h"
#include "server/proxy/client_connection.h"
#include "server/proxy/models.h"
#include "server/proxy/session_cookies.h"

namespace inspan::proxy {
namespace {

using namespace std::chrono_literals;

class Running final : public Proxy {
 public:
  Running(Settings settings, Hooks hooks)
      : directory_(loop_, std::move(settings), std::move(hooks)), thread_([this] { loop_.run(); }) {}
  ~Running() override { Running::stop(); }

  void stop() override {
    if (!thread_.joinable()) return;
    loop_.post([this] {
      for (const auto& visit : visits_) visit->close();
      while (!directory_.entries().empty()) directory_.remove(directory_.entries().begin()->first);
      loop_.post([this] { loop_.stop(); });
    });
    thread_.join();
  }

  void put(ServiceFacts facts) override {
    loop_.post([this, facts = std::move(facts)] {
      const auto known = directory_.entries().find(facts.id);
      if (known == directory_.entries().end()) {
        add(facts);
      } else {
        known->second.service->update(facts);
      }
      publish(directory_.entries().at(facts.id));
    });
  }

  void remove(RunId service) override {
    loop_.post([this, service] {
      directory_.remove(service);
      const std::scoped_lock lock(mutex_);
      board_.erase(service);
    });
  }

  bool claims(std::string_view target, std::string_view host) const override { return directory_.claims(target, host); }

  void take(net::Upgraded connection) override {
    connection.stream->move_to(loop_);
    loop_.post([this, connection = std::move(connection)] { welcome(connection, std::nullopt); });
  }

  void describe(RunId service, api::ServiceView& view) const override {
    const std::scoped_lock lock(mutex_);
    const auto found = board_.find(service);
    if (found == board_.end()) return;
    const api::ServiceView& own = found->second;
    std::tie(view.url, view.own_url, view.model_url, view.traffic) =
        std::tie(own.url, own.own_url, own.model_url, own.traffic);
    for (api::ReplicaView& replica : view.replicas) {
      const auto seen = std::ranges::find(own.replicas, replica.name, &api::ReplicaView::name);
      if (seen == own.replicas.end()) continue;
      replica.in_flight = seen->in_flight;
      if (replica.state == "ready" && !seen->state.empty()) replica.state = seen->state;
      if (!replica.reason && (replica.state == "starting" || replica.state == "failing")) replica.reason = seen->reason;
    }
  }

  std::optional<std::string> entrance(RunId service, std::int64_t token, const std::string& path) const override {
    api::ServiceView view;
    describe(service, view);
    if (!view.own_url) return std::nullopt;
    return view.own_url->substr(0, view.own_url->find('/', view.own_url->find("//") + 2)) +
           entrance_target(directory_.hooks(), service, token, path);
  }

 private:
  void add(const ServiceFacts& facts) {
    const Settings& settings = directory_.settings();
    Directory::Entry entry{std::make_shared<Served>(loop_, directory_.hooks())};
    entry.service->update(facts);
    const std::size_t host_at = settings.public_url.find("//") + 2;
    const std::size_t port_at = settings.public_url.find_last_of(":]");
    const bool has_port = port_at > host_at && settings.public_url[port_at] == ':';
    if (!settings.domain) entry.door = open_door(facts);
    if (settings.domain) {
      entry.own_url = fmt::format("{}{}.{}{}", settings.public_url.substr(0, host_at), facts.name, *settings.domain,
                                  has_port ? settings.public_url.substr(port_at) : "");
    } else if (entry.door) {
      entry.own_url = fmt::format("{}://{}:{}", settings.tls ? "https" : "http",
                                  settings.public_url.substr(host_at, has_port ? port_at - host_at : std::string::npos),
                                  entry.door->address().port);
    }
    directory_.add(std::move(entry));
    keep_tending();
  }

  // Listens on a port for one service. The search starts from a hash of the name, so the service gets the same port
  // each time if it is free. That matters because a browser keeps a page's storage by its origin.
  std::unique_ptr<net::Listener> open_door(const ServiceFacts& facts) {
    const Settings& settings = directory_.settings();
    const int count = *settings.ports.max - *settings.ports.min + 1;
    const int first = std::stoi(os::sha256_hex(facts.project + "/" + facts.name).substr(0, 7), nullptr, 16);
    for (int tried = 0; tried < count; ++tried) {
      const auto port = static_cast<std::uint16_t>(*settings.ports.min + (first + tried) % count);
      auto door = net::Listener::open(loop_, {settings.listen_host, port});
      if (!door) continue;
      const net::Connected serve = [this, id = facts.id](Result<net::StreamPtr> stream) {
        if (stream) welcome({std::move(*stream)}, id);
      };
      (*door)->accept([this, serve, tls = settings.tls](net::StreamPtr stream) {
        tls ? tls->secure(loop_, std::move(stream), serve) : serve(std::move(stream));
      });
      return std::move(*door);
    }
    log::warn("no port under services.ports is free, so browsers cannot be shown {}", facts.name);
    return nullptr;
  }

  void welcome(net::Upgraded connection, std::optional<RunId> door) {
    visits_.emplace_back(std::make_shared<Visit>(loop_, directory_, std::move(connection), door))->proceed();
    keep_tending();
  }

  void forget_closed() {
    visits_.remove_if([](const auto& visit) { return visit->is_closed(); });
  }

  // Stores a view of the service for other threads to read.
  void publish(const Directory::Entry& entry) {
    const Served& service = *entry.service;
    const std::string& server = directory_.settings().public_url;
    api::ServiceView view{.url = server + service.path() + "/"};
    if (entry.own_url) view.own_url = *entry.own_url + (service.facts().spec.strip_prefix ? "" : service.path()) + "/";
    if (directory_.settings().domain) view.url = view.own_url;
    if (service.facts().spec.model) view.model_url = fmt::format("{}{}{}/", server, kModels, service.facts().project);
    service.describe(view);
    const std::scoped_lock lock(mutex_);
    board_[service.facts().id] = std::move(view);
  }

  // Keeps the tick running once a second, for as long as there is any connection or service.
  void keep_tending() {
    if (std::exchange(is_tending_, true)) return;
    tick_.set(1s, [this] {
      is_tending_ = false;
      directory_.access().tend();
      for (const auto& visit : visits_) visit->tend(os::Steady::now());
      forget_closed();
      for (const auto& [id, entry] : directory_.entries()) {
        entry.service->tend();
        publish(entry);
      }
      if (!visits_.empty() || !directory_.entries().empty()) keep_tending();
    });
  }

  net::Loop loop_;
  Directory directory_;
  std::list<std::shared_ptr<Visit>> visits_;
  net::Timer tick_{loop_};
  bool is_tending_ = false;
  // The mutex guards `published_views_`. The other state belongs to the proxy's thread.
  mutable std::mutex mutex_;
  std::map<RunId, api::ServiceView> board_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Proxy> Proxy::start(Settings settings, Hooks hooks) {
  return std::make_unique<Running>(std::move(settings), std::move(hooks));
}

}  // namespace inspan::proxy
