// The node agent, which is to inspan what the kubelet is to Kubernetes or slurmd to Slurm. The agent carries out the
// server's orders for the attempts on its node, and reports their progress back.
//
// The agent does not start a job's process itself. The path from an order to that process is:
//   1. agent.h (here): `Agent::execute_order` turns an assignment into an `attempt::Launch`, prepares the working
//      folder, fetches the uploads, and waits until the node and the GPUs are fit for use.
//   2. jobs/supervisors.h: `Supervisors::start` spawns one inspan-supervisor process for the attempt.
//   3. supervisor/supervise.h: `supervise` runs the attempt inside that process.
//   4. attempt/runtime.h: `Runtime::start` starts the job on the host or in a container.
//   5. job_process/job_process.h: `start_job` forks, and calls execvp() on the job's command.
//
// When the attempt has ended, jobs/failure_diagnoser.h looks for the cause of a failure, and link/ delivers the log and
// the outputs. disk/disk_manager.h keeps the node's disks from filling, and node/health_monitor.h checks the node.
#pragma once

#include <map>
#include <set>
#include <string>

#include "agent/disk/blocking_queue.h"
#include "agent/disk/disk_manager.h"
#include "agent/disk/work_folders.h"
#include "agent/gpu_watch/watch.h"
#include "agent/jobs/failure_diagnoser.h"
#include "agent/jobs/launch.h"
#include "agent/jobs/sampler.h"
#include "agent/link/delivery_watch.h"
#include "agent/link/identity.h"
#include "agent/link/lease_renewer.h"
#include "agent/link/log_sender.h"
#include "agent/link/sample_sender.h"
#include "agent/link/snapshot_courier.h"
#include "agent/link/transfers.h"
#include "agent/node/discover.h"
#include "agent/node/exporter.h"
#include "agent/node/health_monitor.h"
#include "agent/node/idle_clock.h"
#include "agent/node/rented.h"
#include "agent/shares/share_server.h"
#include "protocol/agent_sync/agent_sync.h"

namespace inspan::agent {

// What an Agent is started with: its flags, its saved identity and what was discovered of its machine.
struct AgentOptions {
  // The agent's data folder.
  std::string folder;
  std::vector<net::Address> servers;
  std::string token;
  Identity identity;
  HostInfo host;
  std::string work_root;  // The value of --work-dir, or empty if the flag was not given.
  std::optional<ExporterOptions> exporter;
  // A rented machine powers off once it is idle and has had no server for this long.
  std::optional<Duration> power_off_after;
  // The metadata service to poll for a spot interruption notice.
  std::optional<net::Address> spot_notices;
  NodeDescription description;
  HealthSettings health;
};

// The object that owns the agent's parts and passes events between them. Every method runs on the event loop's thread,
// and calls that can block go through a BlockingQueue.
class Agent {
 public:
  Agent(net::Loop& loop, AgentOptions options, gpu_helper::Monitor& monitor);

  // Recovers the attempts that an earlier agent left, starts the node's checks, and arranges to dial the server.
  Result<> start();

  // Handles SIGINT and SIGTERM by stopping the loop. An agent inside a job's pod would take its running job down with
  // it, so that agent has the server stop the job instead.
  void on_signal();

  // Returns whether the agent stopped the loop to join another cluster. The agent does that when it has met another
  // cluster's server and has no running job.
  bool changes_cluster() const { return changes_cluster_; }

  // Returns the error if the agent stopped the loop because the server refused it while it had no running job.
  const std::optional<Error>& refusal() const { return refusal_; }

  bool is_idle() const { return supervisors_.running() == 0; }

 private:
  Result<> on_message(api::FromServer& message);
  Result<> on_welcome(const api::Welcome& welcome);
  Result<> on_orders(const Orders& orders);
  void on_channel(const net::ChannelPtr& channel);
  void on_refused(const Error& error);

  // These methods take an attempt from its `run` order to `Supervisors::start`, or end it on the way.
  void execute_order(const Order& order);
  void begin(const api::Assignment& assignment);
  void start_when_node_is_ready(const AttemptKey& key, const attempt::Launch& launch);
  void on_prepared(const AttemptKey& key, const Result<attempt::Launch>& launch);
  void start_supervisor(const AttemptKey& key, const attempt::Launch& launch);
  void fail_start(const AttemptKey& key, Culprit culprit, const std::string& cause);
  bool cancel_start(const AttemptKey& key);

  void on_snapshot_news(const AttemptKey& key);
  void deliver_outputs(const LocalAttempt& attempt);
  void on_attempt_changed(const LocalAttempt& attempt);
  DeliveryState delivery_of(const AttemptKey& key) const;
  void abandon_outputs(const AttemptKey& key, const std::string& cause);
  void on_attempt_ended(const LocalAttempt& attempt, Progress progress);
  void check_node();
  void on_health();
  void on_engine_found(const container::Engine& engine);
  Result<std::string> self_test_root() const;
  void on_inventory(const GpuInventory& inventory);
  Hardware offered_hardware() const;
  void dial_if_ready();
  void dial_once();
  void report_end_if_delivered(const AttemptKey& key);
  void report(const AttemptKey& key, Progress progress);
  void schedule_report();
  void update_clock();
  void start_power_off_timer();
  void send_gauges();
  std::string metrics_page() const;

  net::Loop& loop_;
  AgentOptions options_;
  AgentSync sync_;
  BlockingQueue data_disk_{loop_};
  IdleClock idle_clock_{options_.folder, data_disk_};
  bool has_started_ = false;
  bool has_dialled_ = false;
  net::Timer dial_timer_{loop_};
  bool is_power_off_timer_set_ = false;
  net::Timer power_off_timer_{loop_};
  std::optional<SpotWatch> spot_watch_;
  ServerLink server_link_;
  LeaseRenewer leases_{loop_, server_link_};
  Supervisors supervisors_;
  LogSender logs_{server_link_, data_disk_};
  SampleSender samples_{server_link_};
  WorkFolders work_folders_;
  gpu_helper::Monitor& monitor_;
  GpuWatch gpus_;
  shares::ShareServer share_server_;
  Sampler sampler_;
  net::Timer gauges_timer_{loop_};
  std::unique_ptr<net::Listener> exporter_;
  std::unique_ptr<Transfers> transfers_;
  SnapshotCourier snapshots_{*transfers_, data_disk_, [this](const AttemptKey& key) { on_snapshot_news(key); }};
  HealthMonitor health_;
  DiskManager disks_;
  FailureDiagnoser diagnoser_{health_, gpus_, disks_.reclaimer()};
  net::Timer node_check_timer_{loop_};
  // The attempts that were ordered to run and have not yet been given to `supervisors_`.
  std::set<AttemptKey> starting_;
  // The attempts whose uploads are being fetched or whose outputs are being delivered.
  std::set<AttemptKey> transferring_;
  std::set<AttemptKey> outputs_waiting_;  // The ended attempts whose outputs wait for their last snapshots to go first.
  std::optional<Error> refusal_;
  std::map<AttemptKey, api::Assignment> assignments_;  // The assignments whose `run` orders have yet to arrive.
  // The final progress of each ended attempt, held back until the server has its log, samples and outputs.
  std::map<AttemptKey, Progress> ended_;
  DeliveryWatch deliveries_{loop_,
                            {server_link_, logs_, samples_, *transfers_, ended_,
                             [this](const AttemptKey& key, const Progress& progress) { report(key, progress); }}};
  bool is_report_scheduled_ = false;
  bool changes_cluster_ = false;
};

}  // namespace inspan::agent
