// Tells the server of attempts whose processes have ended while their logs, samples or outputs are still on their way,
// and says why a delivery is stuck. See core/control/runs/delivery.h.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "agent/link/log_sender.h"
#include "agent/link/sample_sender.h"
#include "agent/link/server_link.h"
#include "agent/link/transfers.h"
#include "base/net/loop.h"
#include "base/os/system.h"

namespace inspan::agent {

// The poller of deliveries that are under way. The Agent owns it, and it runs on the event loop.
class DeliveryWatch {
 public:
  struct Dependencies {
    const ServerLink& server_link;
    const LogSender& logs;
    const SampleSender& samples;
    const Transfers& transfers;
    const std::map<AttemptKey, Progress>& ended;  // An attempt leaves this map once all is delivered.
    std::function<void(const AttemptKey&, const Progress&)> report;
  };

  DeliveryWatch(net::Loop& loop, Dependencies dependencies) : dependencies_(std::move(dependencies)), due_(loop) {}

  // Begins to watch an attempt that has been added to `ended`.
  void watch(const AttemptKey& key);

 private:
  struct Watched {
    os::Steady::time_point ended_at;
    os::Steady::time_point moved_at;
    std::int64_t log_stored = 0;
  };

  void check();
  void explain_delay(const AttemptKey& key, Watched& watched, Progress& progress) const;

  Dependencies dependencies_;
  std::map<AttemptKey, Watched> watched_;
  net::Timer due_;
};

}  // namespace inspan::agent
