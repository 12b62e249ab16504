// The thread that writes the ledger: every minute, and before a question is answered from it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <thread>

#include "base/os/mailbox.h"
#include "base/os/system.h"
#include "server/accounting/booking.h"
#include "server/http/request_pool.h"

namespace inspan::server {

struct Server;

class Bookkeeper {
 public:
  using Done = std::function<void(const Result<>&)>;

  Bookkeeper(Server& server, store::Database ledger, Readers readers);
  ~Bookkeeper() { stop(); }
  Bookkeeper(const Bookkeeper&) = delete;
  Bookkeeper& operator=(const Bookkeeper&) = delete;

  // Once there is an engine.
  void start();
  void stop();

  // `done` is called on the keeper's thread. It works a tenth of the time at most, so on a large cluster the
  // ledger can still be behind.
  void catch_up(Done done) { mailbox_.put({.done = std::move(done)}); }

  // The ledger has all the attempts up to this place in the order of their endings. Any thread may ask.
  std::int64_t booked_ending() const { return booked_ending_; }

 private:
  // A question, or the engine's word on the nodes.
  struct Message {
    Done done;
    std::optional<accounting::Moment> moment;
  };

  void run();
  void ask_engine();
  void book(const accounting::Moment& moment);

  Server& server_;
  os::Steady::time_point fold_due_ = os::Steady::now() + std::chrono::minutes(1);
  store::Database ledger_;
  Readers readers_;
  std::atomic<std::int64_t> booked_ending_ = 0;
  bool has_asked_ = false;
  std::vector<Done> answered_next_;  // came before the engine was asked
  std::vector<Done> waiting_;
  os::Steady::time_point due_;
  os::Steady::time_point fresh_until_;
  Result<> outcome_;
  os::Mailbox<Message> mailbox_;
  std::thread thread_;
};

}  // namespace inspan::server
