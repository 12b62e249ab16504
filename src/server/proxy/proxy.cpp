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

class ThreadedProxy final : public Proxy {
 public:
  ThreadedProxy(Settings settings, Hooks hooks)
      : directory_(loop_, std::move(settings), std::move(hooks)), thread_([this] { loop_.run(); }) {}
  ~ThreadedProxy() override { ThreadedProxy::stop(); }

  void stop() override {
    if (!thread_.joinable()) return;
    loop_.post([this] {
      for (const auto& client : clients_) client->close();
      while (!directory_.entries().empty()) directory_.remove(directory_.entries().begin()->first);
      loop_.post([this] { loop_.stop(); });
    });
    thread_.join();
  }

  void put(ServiceInfo info) override {
    loop_.post([this, info = std::move(info)] {
      const auto known = directory_.entries().find(info.id);
      if (known == directory_.entries().end()) {
        add(info);
      } else {
        known->second.service->update(info);
      }
      publish(directory_.entries().at(info.id));
    });
  }

  void remove(RunId service) override {
    loop_.post([this, service] {
      directory_.remove(service);
      const std::scoped_lock lock(mutex_);
      published_views_.erase(service);
    });
  }

  bool handles(std::string_view target, std::string_view host) const override {
    return directory_.handles(target, host);
  }

  void take_connection(net::Upgraded connection) override {
    connection.stream->move_to(loop_);
    loop_.post([this, connection = std::move(connection)] { serve_connection(connection, std::nullopt); });
  }

  void describe(RunId service, api::ServiceView& view) const override {
    const std::scoped_lock lock(mutex_);
    const auto found = published_views_.find(service);
    if (found == published_views_.end()) return;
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

  std::optional<std::string> login_link(RunId service, TokenId token, const std::string& path) const override {
    api::ServiceView view;
    describe(service, view);
    if (!view.own_url) return std::nullopt;
    return view.own_url->substr(0, view.own_url->find('/', view.own_url->find("//") + 2)) +
           login_link_target(directory_.hooks(), service, token, path);
  }

 private:
  void add(const ServiceInfo& info) {
    const Settings& settings = directory_.settings();
    ServiceDirectory::Entry entry{std::make_shared<ProxiedService>(loop_, directory_.hooks())};
    entry.service->update(info);
    const std::size_t host_at = settings.public_url.find("//") + 2;
    const std::size_t port_at = settings.public_url.find_last_of(":]");
    const bool has_port = port_at > host_at && settings.public_url[port_at] == ':';
    if (!settings.domain) entry.own_port = listen_on_own_port(info);
    if (settings.domain) {
      entry.own_url = fmt::format("{}{}.{}{}", settings.public_url.substr(0, host_at), info.name, *settings.domain,
                                  has_port ? settings.public_url.substr(port_at) : "");
    } else if (entry.own_port) {
      entry.own_url = fmt::format("{}://{}:{}", settings.tls ? "https" : "http",
                                  settings.public_url.substr(host_at, has_port ? port_at - host_at : std::string::npos),
                                  entry.own_port->address().port);
    }
    directory_.add(std::move(entry));
    keep_ticking();
  }

  // Listens on a port for one service. The search starts from a hash of the name, so the service gets the same port
  // each time if it is free. That matters because a browser keeps a page's storage by its origin.
  std::unique_ptr<net::Listener> listen_on_own_port(const ServiceInfo& info) {
    const Settings& settings = directory_.settings();
    const int count = *settings.ports.max - *settings.ports.min + 1;
    const int first = std::stoi(os::sha256_hex(info.project + "/" + info.name).substr(0, 7), nullptr, 16);
    for (int tried = 0; tried < count; ++tried) {
      const auto port = static_cast<std::uint16_t>(*settings.ports.min + (first + tried) % count);
      auto own_port = net::Listener::open(loop_, {settings.listen_host, port});
      if (!own_port) continue;
      const net::Connected serve = [this, id = info.id](Result<net::StreamPtr> stream) {
        if (stream) serve_connection({std::move(*stream)}, id);
      };
      (*own_port)->accept([this, serve, tls = settings.tls](net::StreamPtr stream) {
        tls ? tls->secure(loop_, std::move(stream), serve) : serve(std::move(stream));
      });
      return std::move(*own_port);
    }
    log::warn("no port under services.ports is free, so browsers cannot be shown {}", info.name);
    return nullptr;
  }

  void serve_connection(net::Upgraded connection, std::optional<RunId> own_port) {
    clients_.emplace_back(std::make_shared<ClientConnection>(loop_, directory_, std::move(connection), own_port))
        ->proceed();
    keep_ticking();
  }

  void forget_closed() {
    clients_.remove_if([](const auto& client) { return client->is_closed(); });
  }

  // Stores a view of the service for other threads to read.
  void publish(const ServiceDirectory::Entry& entry) {
    const ProxiedService& service = *entry.service;
    const std::string& server = directory_.settings().public_url;
    api::ServiceView view{.url = server + service.path() + "/"};
    if (entry.own_url) view.own_url = *entry.own_url + (service.info().spec.strip_prefix ? "" : service.path()) + "/";
    if (directory_.settings().domain) view.url = view.own_url;
    if (service.info().spec.model)
      view.model_url = fmt::format("{}{}{}/", server, kModelsPrefix, service.info().project);
    service.describe(view);
    const std::scoped_lock lock(mutex_);
    published_views_[service.info().id] = std::move(view);
  }

  // Keeps the tick running once a second, for as long as there is any connection or service.
  void keep_ticking() {
    if (std::exchange(is_ticking_, true)) return;
    tick_timer_.set(1s, [this] {
      is_ticking_ = false;
      directory_.access().tick();
      for (const auto& client : clients_) client->tick(os::Steady::now());
      forget_closed();
      for (const auto& [id, entry] : directory_.entries()) {
        entry.service->tick();
        publish(entry);
      }
      if (!clients_.empty() || !directory_.entries().empty()) keep_ticking();
    });
  }

  net::Loop loop_;
  ServiceDirectory directory_;
  std::list<std::shared_ptr<ClientConnection>> clients_;
  net::Timer tick_timer_{loop_};
  bool is_ticking_ = false;
  // The mutex guards `published_views_`. The other state belongs to the proxy's thread.
  mutable std::mutex mutex_;
  std::map<RunId, api::ServiceView> published_views_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Proxy> Proxy::start(Settings settings, Hooks hooks) {
  return std::make_unique<ThreadedProxy>(std::move(settings), std::move(hooks));
}

}  // namespace inspan::proxy
