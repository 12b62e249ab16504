// Joins the server's orders to the node's supervisors, and their news to the server.
#pragma once

#include <map>
#include <set>
#include <string>

#include "agent/disk/blocking_queue.h"
#include "agent/disk/disk_reclaimer.h"
#include "agent/disk/removal_journal.h"
#include "agent/disk/work_folders.h"
#include "agent/gpu_watch/watch.h"
#include "agent/jobs/job.h"
#include "agent/jobs/sampler.h"
#include "agent/link/delivery_watch.h"
#include "agent/link/identity.h"
#include "agent/link/leases.h"
#include "agent/link/log_sender.h"
#include "agent/link/sample_sender.h"
#include "agent/link/transfers.h"
#include "agent/node/discover.h"
#include "agent/node/exporter.h"
#include "agent/node/health_monitor.h"
#include "agent/node/idle_clock.h"
#include "agent/node/rented.h"
#include "agent/shares/share_server.h"
#include "protocol/agent_sync/agent_sync.h"

namespace inspan::agent {

struct Setup {
  std::string folder;
  std::vector<net::Address> servers;
  std::string token;
  Identity identity;
  Host host;
  std::string work_root;  // if it was given
  std::optional<ExporterSetup> exporter;
  std::optional<Duration> power_off_after;
  std::optional<net::Address> spot_notices;
  Description description;
  HealthSettings health;
};

class Agent {
 public:
  Agent(net::Loop& loop, Setup setup, gpu_helper::Monitor& monitor);

  Result<> start();

  // It stops the loop, unless it is in a job's pod, which would end with it. Then it has the server stop the job.
  void on_signal();

  // It stops the loop when it has met another cluster's server and has no job left running.
  bool changes_cluster() const { return changes_cluster_; }

  // It also stops the loop when the server refuses it while it has no job to look after.
  const std::optional<Error>& refusal() const { return refusal_; }

  bool is_idle() const { return supervisors_.running() == 0; }

 private:
  Result<> on_message(api::FromServer& message);
  Result<> on_welcome(const api::Welcome& welcome);
  Result<> on_orders(const Orders& orders);
  void on_channel(const net::ChannelPtr& channel);
  void on_refused(const Error& error);
  void begin(const api::Assignment& assignment);
  void launch(const AttemptKey& key, const attempt::Launch& ready);
  void on_prepared(const AttemptKey& key, const Result<attempt::Launch>& ready);
  void fail_start(const AttemptKey& key, Culprit culprit, const std::string& cause);
  bool cancel_start(const AttemptKey& key);
  void carry_out(const Order& order);
  void start_now(const AttemptKey& key, const attempt::Launch& ready);
  void deliver_outputs(const Supervised& attempt);
  void on_news(const Supervised& attempt);
  void examine_failure(const Supervised& attempt);
  void give_up_outputs(const AttemptKey& key, const std::string& cause);
  void on_end(const Supervised& attempt, const std::optional<std::string>& node_fault = std::nullopt);
  void watch_node();
  void on_health();
  std::set<std::string> temp_roots() const;
  void on_engine_found(const container::Engine& engine);
  void purge_released();
  Result<std::string> scratch_folder() const;
  void on_inventory(const GpuInventory& inventory);
  Hardware offered_hardware() const;
  void dial_if_ready();
  void dial_once();
  void report_end_if_delivered(const AttemptKey& key);
  void report(const AttemptKey& key, const Progress& progress);
  void report_soon();
  void keep_time();
  void count_down();
  void send_gauges();
  std::string metrics_page() const;

  net::Loop& loop_;
  Setup setup_;
  AgentSync ledger_;
  BlockingQueue data_disk_{loop_};
  IdleClock clock_{setup_.folder, data_disk_};
  RemovalJournal removals_{setup_.folder, ledger_, data_disk_};
  bool has_started_ = false;
  bool has_dialled_ = false;
  net::Timer dial_due_{loop_};
  bool is_counting_down_ = false;
  net::Timer power_off_due_{loop_};
  std::optional<SpotWatch> spot_watch_;
  Uplink uplink_;
  Leases leases_{loop_, uplink_};
  Supervisors supervisors_;
  LogSender logs_{uplink_, data_disk_};
  SampleSender samples_{uplink_};
  WorkFolders work_folders_;
  gpu_helper::Monitor& monitor_;
  GpuWatch gpus_;
  shares::Desk desk_;
  Sampler sampler_;
  net::Timer gauges_due_{loop_};
  std::unique_ptr<net::Listener> exporter_;
  std::unique_ptr<Transfers> transfers_;
  HealthMonitor health_;
  DiskReclaimer reclaimer_;
  net::Timer watch_due_{loop_};
  std::set<AttemptKey> starting_;  // ordered to run, and not yet given to `supervisors_`
  std::map<RunId, bool> purges_;   // ordered, and whether each has begun
  net::Timer purge_due_{loop_};
  std::set<AttemptKey> transferring_;  // their uploads are being fetched or their outputs delivered
  std::optional<Error> refusal_;
  std::map<AttemptKey, api::Assignment> assignments_;  // until their orders come
  std::map<AttemptKey, Progress> ended_;               // until the server has their logs and samples
  DeliveryWatch deliveries_{loop_,
                            {uplink_, logs_, samples_, *transfers_, ended_,
                             [this](const AttemptKey& key, const Progress& progress) { report(key, progress); }}};
  bool report_due_ = false;
  bool changes_cluster_ = false;
};

}  // namespace inspan::agent
