// Carries out `inspan node reset`: releases the driver, resets a card if asked to, and discovers and tests the GPUs
// again.
#pragma once

#include <functional>
#include <memory>

#include "agent/gpu_watch/faults.h"
#include "agent/gpu_watch/jobs.h"
#include "agent/gpu_watch/self_test_scheduler.h"
#include "core/model/orders.h"

namespace inspan::agent {

// The steps of a reset, which a timer drives on the agent's event loop. Only one reset is under way at a time.
class GpuReset {
 public:
  struct Dependencies {
    gpu_helper::Monitor& monitor;
    SelfTestScheduler& self_tests;
    GpuFaults& faults;
    std::function<std::optional<GpuOutage>(const Gpu&)> outage_of;
    NodeJobs jobs;
    std::function<void(const ResetProgress&)> on_progress;
  };

  GpuReset(net::Loop& loop, Dependencies dependencies) : loop_(loop), deps_(std::move(dependencies)), timer_(loop) {}

  // Begins a reset. An order that comes during a pause ends the pause, and takes the place of the earlier order.
  void begin(const ResetOrder& order);

 private:
  // Polls `is_over` until it is true or the timeout has passed, and calls `then` in either case.
  void wait_until(std::function<bool()> is_over, Duration timeout, net::Callback then);
  void reset_card();
  void pause();
  void rediscover();
  void finish();
  bool has_job(const Gpu& gpu) const;
  std::optional<std::string> why_out_of_service(const Gpu& gpu) const;
  void report(ResetStatus status, std::string message);

  net::Loop& loop_;
  Dependencies deps_;
  std::optional<ResetOrder> order_;  // The order of the reset that is under way, if there is one.
  std::string card_;                 // The UUID of the card to reset, if there is one.
  gpu_helper::HelperResult card_outcome_;
  ResetProgress progress_;
  Time began_at_;
  std::unique_ptr<gpu_helper::TimedHelper> resetter_;
  net::Timer timer_;
};

}  // namespace inspan::agent
