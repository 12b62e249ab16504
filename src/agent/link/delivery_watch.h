// Tells the server of attempts whose processes have ended while their logs, samples or outputs are still on their way,
// and of why those are stuck. See core/control/runs/delivery.h.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "agent/link/log_sender.h"
#include "agent/link/sample_sender.h"
#include "agent/link/transfers.h"
#include "agent/link/uplink.h"
#include "base/net/loop.h"
#include "base/os/system.h"

namespace inspan::agent {

class DeliveryWatch {
 public:
  struct Parts {
    const Uplink& uplink;
    const LogSender& logs;
    const SampleSender& samples;
    const Transfers& transfers;
    const std::map<AttemptKey, Progress>& ended;  // An attempt leaves it once all is delivered.
    std::function<void(const AttemptKey&, const Progress&)> report;
  };

  DeliveryWatch(net::Loop& loop, Parts parts) : parts_(std::move(parts)), due_(loop) {}

  // The attempt has been added to `ended`.
  void watch(const AttemptKey& key);

 private:
  struct Watched {
    os::Steady::time_point ended_at;
    os::Steady::time_point moved_at;
    std::int64_t log_stored = 0;
  };

  void check();
  void find_obstacle(const AttemptKey& key, Watched& watched, Progress& progress) const;

  Parts parts_;
  std::map<AttemptKey, Watched> watched_;
  net::Timer due_;
};

}  // namespace inspan::agent
