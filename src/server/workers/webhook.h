// The thread that delivers events to one webhook's address: in order, and each at least once.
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
#include "server/engine/engine.h"
#include "server/store/database.h"
#include "server/store/store.h"

namespace inspan::server {

// One webhook of the settings. It retries with exponential backoff, and drops events that are a day old.
class Webhook {
 public:
  // Opens each webhook of the settings. A webhook resumes where it left off, and a new one starts with the events that
  // `db` gets from now on.
  static Result<std::vector<std::unique_ptr<Webhook>>> open_all(Engine& engine, const store::Store& store,
                                                                const std::vector<config::WebhookSettings>& settings,
                                                                store::Database& db);

  // Starts the thread. Call it once the engine exists.
  void start();
  void stop() { thread_ = {}; }

  // Wakes the thread, since new events have been committed.
  void on_events();

  // Returns the id of the last event that was delivered or skipped. Any thread may call it.
  std::int64_t last_delivered() const { return last_delivered_; }

  // Returns why messages are not getting through, if they are not. The text leaves out the address, which is often a
  // secret.
  std::optional<std::string> last_error() const;

 private:
  Webhook(Engine& engine, config::WebhookSettings settings, std::size_t position, store::Database state,
          std::string key)
      : engine_(engine),
        settings_(std::move(settings)),
        position_(position),
        state_(std::move(state)),
        key_(std::move(key)) {}

  std::string hash() const;
  bool wants(const Event& event) const;
  Result<> post(const std::vector<Event>& events, const std::stop_token& stop) const;
  Result<bool> deliver_batch(const std::stop_token& stop);
  void run(const std::stop_token& stop);

  Engine& engine_;
  const config::WebhookSettings settings_;
  // The webhook's index in the settings.
  std::size_t position_;
  store::Database state_;
  std::string key_;
  std::atomic<std::int64_t> last_delivered_ = 0;
  mutable std::mutex mutex_;
  std::condition_variable_any wake_;
  bool has_new_events_ = true;
  std::optional<std::string> last_error_;
  std::jthread thread_;
};

}  // namespace inspan::server
