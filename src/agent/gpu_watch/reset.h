// Carries out `inspan node reset`: lets go of the driver, resets a card if asked to, and finds and tests the GPUs
// again.
#pragma once

#include <functional>
#include <memory>

#include "agent/gpu_watch/faults.h"
#include "agent/gpu_watch/jobs.h"
#include "agent/gpu_watch/self_tests.h"
#include "core/model/orders.h"

namespace inspan::agent {

class GpuReset {
 public:
  struct Parts {
    gpu_helper::Monitor& monitor;
    SelfTests& self_tests;
    GpuFaults& faults;
    std::function<std::optional<GpuOutage>(const Gpu&)> outage_of;
    NodeJobs jobs;
    std::function<void(const ResetProgress&)> on_progress;
  };

  GpuReset(net::Loop& loop, Parts parts) : loop_(loop), parts_(std::move(parts)), timer_(loop) {}

  // An order that comes during a pause ends the pause, and takes the place of the earlier one.
  void begin(const ResetOrder& order);

 private:
  void wait_until(std::function<bool()> is_over, Duration timeout, net::Callback then);
  void reset_card();
  void pause();
  void find_again();
  void conclude();
  bool has_job(const Gpu& gpu) const;
  std::optional<std::string> why_still_aside(const Gpu& gpu) const;
  void report(ResetStatus status, std::string message);

  net::Loop& loop_;
  Parts parts_;
  std::optional<ResetOrder> order_;  // while one is under way
  std::string card_;                 // The UUID of the card to reset, if there is one.
  gpu_helper::Outcome card_outcome_;
  ResetProgress progress_;
  Time began_at_;
  std::unique_ptr<gpu_helper::TimedHelper> resetter_;
  net::Timer timer_;
};

}  // namespace inspan::agent
