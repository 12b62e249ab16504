// Makes the calls to backends that the core asks for, each on a thread of its own, and posts the answers to the engine.
#pragma once

#include <atomic>
#include <functional>
#include <latch>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "config/cluster/server_settings.h"
#include "core/control/control.h"
#include "server/auth/crypto.h"
#include "server/auth/identity.h"
#include "server/cloud/backends/backend.h"
#include "server/cloud/catalog_loader.h"
#include "server/cloud/tunnels.h"

namespace inspan::server {

// Has the backends, the catalog loader and the SSH tunnels to rented machines.
class Provisioner {
 public:
  struct Dependencies {
    net::Loop& loop;
    Engine& engine;
    const config::ServerSettings& settings;
    const ClusterIdentity& cluster;
    const Sealer& sealer;
    std::string folder;     // The server's data folder.
    std::string authority;  // The certificate of the cluster's certificate authority.
    int tunnel_port = 0;    // The port on which the server listens for what comes through tunnels.
    std::function<void()> on_catalog_changed;
  };

  // Makes the configured backends.
  static Result<std::unique_ptr<Provisioner>> open(const Dependencies& dependencies);

  autoscaler::BackendInfos backend_infos();

  // Starts the tunnels and the catalog loader, and lets backend calls begin. Call it once the engine exists, with the
  // instances that the engine's state was restored from.
  void start(const std::vector<Instance>& instances);

  // Starts a committed step's backend calls, and updates the tunnels of its instances. Call it on the engine's thread.
  void on_committed(const control::StepResult& outcome);

  // Abandons the calls that are under way. The next server finds out how they went.
  void stop();

 private:
  struct CallThread {
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  explicit Provisioner(Dependencies dependencies);

  const config::BackendSettings* settings_of(const std::string& backend) const;
  void update_tunnel(const std::string& id, const std::optional<Instance>& instance);
  void on_tunnel_failure(const std::string& id);
  void start_call_thread(std::function<void()> work);
  std::string join_secret(const Instance& instance) const;
  void run(const BackendCall& call);
  BackendAnswer create(const BackendCall& call);

  const Dependencies uses_;
  std::string public_key_;
  std::stop_source stopping_;
  std::latch started_{1};
  std::map<std::string, std::unique_ptr<backends::Backend>> backends_;
  std::optional<CatalogLoader> catalogs_;
  Tunnels tunnels_;
  // The instances that have tunnels, by id. Only the event loop's thread uses this.
  std::map<std::string, Instance> tunnelled_;
  std::atomic<bool> is_opening_firewall_ = false;  // A call of `allow_server_access` is under way.
  std::string firewall_error_;                     // The error of the latest such call.
  std::mutex mutex_;
  std::list<CallThread> call_threads_;
};

}  // namespace inspan::server
