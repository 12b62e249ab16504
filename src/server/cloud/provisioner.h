// Runs the core's errands at the backends, each on a thread of its own, and brings the answers back.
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
#include "server/cloud/backends/backend.h"
#include "server/cloud/catalog_loader.h"
#include "server/cloud/tunnels.h"

namespace inspan::server {

struct Server;

class Renter {
 public:
  // `tunnel_port` is where the server listens for what comes through tunnels.
  static Result<std::unique_ptr<Renter>> open(Server& server, int tunnel_port, std::string authority);

  autoscaler::Sellers sellers();

  // Once there is an engine, which was started from these rentals.
  void start(const std::vector<Rental>& rentals);

  // On the engine's thread.
  void carry_out(const control::Outcome& outcome);

  // What is under way is abandoned. The next server finds out how it went.
  void stop();

 private:
  struct Runner {
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  Renter(Server& server, int tunnel_port, std::string authority);

  const config::BackendSettings* settings_of(const std::string& backend) const;
  void keep_tunnel(const std::string& id, const std::optional<Rental>& rental);
  void on_tunnel_failure(const std::string& id);
  void start_runner(std::function<void()> work);
  std::string join_secret(const Rental& rental) const;
  void run(const Errand& errand);
  Answer create(const Errand& errand);

  Server& server_;
  std::string authority_;
  std::string public_key_;
  std::stop_source stopping_;
  std::latch started_{1};
  std::map<std::string, std::unique_ptr<backends::Backend>> backends_;
  std::optional<CatalogKeeper> catalogs_;
  Tunnels tunnels_;
  std::map<std::string, Rental> tunnelled_;  // By id. It is used on the loop's thread.
  std::atomic<bool> is_admitting_ = false;   // A call of `admit_server` is under way.
  std::string admission_error_;              // That of the latest such call.
  std::mutex mutex_;
  std::list<Runner> runners_;
};

}  // namespace inspan::server
