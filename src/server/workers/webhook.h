// The thread that announces events to one address: in order, and each at least once.
#pragma once

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "config/cluster/server_settings.h"
#include "core/model/event.h"
#include "server/store/database.h"

namespace inspan::server {

struct Server;

class Webhook {
 public:
  // One for each of the settings'. They start with the events that `db` gets from now on, or where they left off.
  static Result<std::vector<std::unique_ptr<Webhook>>> open_all(Server& server, store::Database& db);

  // Once there is an engine.
  void start();
  void stop() { thread_ = {}; }

  void on_events();

  // The id of the last event that it has dealt with. Any thread may ask.
  std::int64_t last_told() const { return told_; }

  // Why its messages are not getting through, if they are not. It does not give the address, which is often a secret.
  std::optional<std::string> trouble() const;

 private:
  Webhook(Server& server, std::size_t place, store::Database state, std::string key)
      : server_(server), place_(place), state_(std::move(state)), key_(std::move(key)) {}

  const config::WebhookSettings& settings() const;
  std::string hash() const;
  bool wants(const Event& event) const;
  Result<> post(const std::vector<Event>& events, const std::stop_token& stop) const;
  Result<bool> announce_some(const std::stop_token& stop);
  void run(const std::stop_token& stop);

  Server& server_;
  std::size_t place_;
  store::Database state_;
  std::string key_;
  std::atomic<std::int64_t> told_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  bool has_news_ = true;
  std::optional<std::string> trouble_;
  std::jthread thread_;
};

}  // namespace inspan::server
