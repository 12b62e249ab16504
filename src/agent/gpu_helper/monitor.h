// The agent's view of the GPU drivers, which it gets from a helper process, the monitor, that it keeps running.
//
// Silence is counted in ticks and heartbeats, and not by the clock, so that an agent or a monitor that was itself held
// up does not blame a GPU for it.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <set>

#include "agent/gpu_helper/helper.h"

namespace inspan::gpu_helper {

// The agent's end of the monitor process. It restarts the process with exponential backoff, keeps each card's latest
// report, and detects cards that have stopped answering. Only the thread of its event loop may call it.
class Monitor {
 public:
  // `known` has the GPUs that an earlier agent found. A known GPU that does not answer stays among the node's GPUs, out
  // of service, so that runs which need it wait and are not refused.
  Monitor(net::Loop& loop, Environment environment, std::vector<Gpu> known);

  std::function<void(const CardReport&)> on_report;
  net::Callback on_change;  // This is called after each report and each new list of GPUs, and at every tick.

  const std::vector<Gpu>& gpus() const { return gpus_; }
  std::vector<std::string> problems() const;
  const Environment& environment() const { return environment_; }

  // Returns whether the driver has listed its GPUs and each has a report or a failure, or else the monitor has crashed.
  bool is_ready() const;

  // Runs the event loop until `is_ready` is true or the timeout has passed.
  void wait_until_ready(Duration timeout);

  // Returns the latest report on a card or a GPU, or null if there is none or it is stale.
  const CardReport* latest(const std::string& card) const;
  const GpuReport* latest(const Gpu& gpu) const;

  // Returns the reason why the card's state is not known, if it is not.
  std::optional<GpuOutage> outage(const std::string& card) const;

  // Returns whether the card is hung, so that its jobs cannot be making progress. A card is hung if it has long been
  // silent while another card answered, or for much longer if there is no other card to compare it with.
  bool is_hung(const std::string& card) const;

  // `request_report` calls `done` with a report that was begun after the request, or with null if the card gives none.
  // It never calls `done` before it has returned.
  using ReportCallback = std::function<void(const CardReport*)>;
  void request_report(const std::string& card, bool processes_only, ReportCallback done);

  // Kills the monitor process, so that it releases the driver, and starts no other until `resume`.
  void release();
  bool holds_driver() const { return !helpers_.empty(); }

  // Starts a monitor again. The GPUs whose UUIDs are in `forgettable` are dropped from the node if the driver no longer
  // answers for them.
  void resume(std::set<std::string> forgettable);

 private:
  struct Card {
    std::optional<CardReport> report;
    // The ticks since the card's last report.
    int silent_ticks = 0;
    int missed_heartbeats = 0;           // The heartbeats since that report at which another card was answering.
    int missed_alone = 0;                // The heartbeats since that report at which no other card could have answered.
    bool is_dead = false;                // The driver did not list the card because it hangs or is off the bus.
    std::optional<std::string> failure;  // Why the driver did not list the card.
  };

  struct PendingRequest {
    Request request;
    ReportCallback done;
    int ticks = 0;
  };

  void start();
  void on_message(Message& message);
  void on_exit(int number);
  void restart_later();
  Helper* current() const;
  void count_heartbeat();
  void skip_card(int index);
  void handle_inventory(gpus::DriverInventory found);
  void handle_report(CardReport report);
  void complete_requests(const std::function<bool(const PendingRequest&)>& is_due, const CardReport* report);
  void tick();

  net::Loop& loop_;
  Environment environment_;
  std::vector<Gpu> gpus_;
  std::vector<std::string> problems_;
  std::map<std::string, Card> cards_;  // The key is the card's UUID.
  std::list<PendingRequest> pending_;
  std::int64_t last_request_ = 0;
  bool is_listed_ = false;      // The driver has listed its GPUs since the start or the last `resume`.
  bool has_inventory_ = false;  // The current monitor has sent its list of GPUs.
  bool is_released_ = false;
  bool is_ticking_ = false;
  std::set<std::string> forgettable_;
  // The indices of the cards on which a monitor has crashed, and which the next monitor skips.
  std::set<int> crashing_cards_;
  Duration card_retry_delay_{};
  net::Timer retry_cards_{loop_};
  bool expects_exit_ = false;         // The monitor has found no GPU to report on, and so will exit.
  std::optional<std::string> crash_;  // How the last monitor crashed, until the next one sends a heartbeat.
  int quiet_ticks_ = 0;               // The ticks since the monitor's last message of any kind.
  Duration restart_delay_{};
  // The monitor processes, by the order of their starts. Only the newest may be at work; the others have been killed
  // but are stuck in the driver.
  std::map<int, std::unique_ptr<Helper>> helpers_;
  int helpers_started_ = 0;
  net::Timer restart_;
  net::Timer tick_;
};

}  // namespace inspan::gpu_helper
