#include "agent/agent.h"

#include <algorithm>
#include <utility>

#include "agent/attempt/culprit.h"
#include "agent/attempt/job_environment.h"
#include "agent/link/sessions.h"
#include "agent/node/self_test_folders.h"
#include "agent/shares/folder.h"
#include "base/os/clock.h"
#include "base/os/log.h"
#include "base/os/network.h"
#include "base/text/text.h"
#include "protocol/api/pods.h"
#include "protocol/metrics/gpus.h"

namespace inspan::agent {

Agent::Agent(net::Loop& loop, AgentOptions options, gpu_helper::Monitor& monitor)
    : loop_(loop),
      options_(std::move(options)),
      server_link_(loop, options_.servers, options_.token,
                   {[this](api::FromServer& message) { return on_message(message); },
                    [this] {
                      assignments_.clear();
                      if (options_.power_off_after && !std::exchange(is_power_off_timer_set_, true))
                        start_power_off_timer();
                    },
                    [this](const net::ChannelPtr& channel) { on_channel(channel); },
                    [this](const Error& error) { on_refused(error); }}),
      supervisors_(loop, options_.folder, [this](const LocalAttempt& attempt) { on_attempt_changed(attempt); }),
      work_folders_(loop, options_.folder, options_.work_root),
      monitor_(monitor),
      gpus_(loop, monitor,
            {[this] { return supervisors_.holding_grants(); },
             [this](const AttemptKey& key) { return supervisors_.find(key); },
             [this](const AttemptKey& key, const attempt::FailureCause& failure_cause) {
               supervisors_.failure_cause(key, failure_cause);
             },
             [this](const AttemptKey& key) { supervisors_.kill_over_limit(key); }},
            options_.folder, share_folders_on(work_folders_.disk(), "self-test", [this] { return self_test_root(); }),
            {[this](const GpuInventory& inventory) { on_inventory(inventory); },
             [this](const std::vector<GpuCondition>& conditions) {
               sync_.on_conditions(conditions);
               schedule_report();
               dial_if_ready();
             },
             [this](const ResetProgress& progress) {
               sync_.on_reset(progress);
               schedule_report();
             }}),
      share_server_(loop, [this](const std::string& uuid, auto then) { gpus_.list_processes(uuid, std::move(then)); }),
      sampler_(loop, gpus_.usage(), [this](const AttemptKey& key, const Sample& sample) { samples_.add(key, sample); }),
      transfers_(Transfers::make(loop, options_.folder + "/cache")),
      health_(loop, options_.health,
              {options_.host, options_.folder, work_folders_.roots(), [this] { return supervisors_.running(); },
               [this] { return disks_.temp_roots(); }, [this] { on_health(); },
               [this](const container::Engine& engine) { on_engine_found(engine); }}),
      disks_(loop, options_.folder,
             {options_.host, sync_, data_disk_, supervisors_, work_folders_, [this] { return !starting_.empty(); },
              [this](const AttemptKey& key) { return delivery_of(key); },
              [this](const AttemptKey& key, const std::string& cause) { abandon_outputs(key, cause); },
              [this] { schedule_report(); }}) {}

Result<> Agent::start() {
  if (options_.exporter) {
    INSPAN_TRY(listener, serve_metrics(loop_, *options_.exporter, [this] { return metrics_page(); }));
    exporter_ = std::move(listener);
  }
  INSPAN_CHECK(supervisors_.recover());
  for (const LocalAttempt* attempt : supervisors_.live()) {
    const Result<> opened = share_server_.open(attempt->key, attempt->record.share_folder, attempt->record.devices,
                                               attempt->record.spans_nodes);
    if (!opened) log::warn("attempt {} will get no time slices: {}", to_text(attempt->key), opened.error().message);
  }
  if (options_.host.hardware.pods != PodMode::none) INSPAN_CHECK(os::make_folder(api::pods_folder(options_.folder)));
  gpus_.start();
  if (idle_clock_.saved()) sync_.restore_idle_since(*idle_clock_.saved());
  has_started_ = true;
  update_clock();
  if (options_.spot_notices) {
    spot_watch_.emplace(loop_, *options_.spot_notices, [this] {
      sync_.on_reclaimed();
      schedule_report();
    });
  }
  is_power_off_timer_set_ = options_.power_off_after.has_value();
  if (is_power_off_timer_set_) start_power_off_timer();
  // A node whose self-tests and checks are quick joins with their results. A slower node joins when this timer fires,
  // and its runs wait for the results.
  dial_timer_.set(std::chrono::seconds(3), [this] { dial_once(); });
  check_node();
  return {};
}

// Runs once a second: starts the health checks that are due, and has each supervisor's watchdog check it.
void Agent::check_node() {
  node_check_timer_.set(std::chrono::seconds(1), [this] { check_node(); });
  health_.tick();
  const std::optional<std::string> hung_disk = health_.hung_disk();
  health_.set_supervisor_fault(supervisors_.watch(hung_disk, options_.health.stall_timeout));
  while (hung_disk && !starting_.empty()) fail_start(AttemptKey(*starting_.begin()), Culprit::node, *hung_disk);
  disks_.tick();
  snapshots_.tick(server_link_.connected());
  schedule_report();
}

void Agent::on_health() {
  sync_.on_health(health_.health());
  schedule_report();
  if (!health_.hung_disk()) disks_.on_readings(health_.disks_in_use());
  dial_if_ready();
}

void Agent::on_engine_found(const container::Engine& engine) {
  log::info("found the container engine {}", engine.name);
  options_.description.set_engine(engine);
  options_.host.engine = engine.socket;
  Hardware& hardware = options_.host.hardware;
  hardware.container_engine = engine.name;
  std::erase(hardware.problems, std::exchange(options_.description.engine_problem, ""));
  sync_.on_hardware(offered_hardware());
}

// Returns the folder in which GPUs' self-tests write. It fails while that disk has a fault, which postpones the tests.
Result<std::string> Agent::self_test_root() const {
  if (health_.hung_disk() || !health_.is_work_disk_healthy())
    return fail(ErrorKind::unavailable, "{}", health_.fault().value_or(""));
  return options_.work_root.empty() ? options_.folder : options_.work_root;
}

void Agent::dial_if_ready() {
  if (has_started_ && gpus_.is_ready() && health_.is_ready()) dial_once();
}

void Agent::dial_once() {
  if (!std::exchange(has_dialled_, true)) server_link_.dial();
}

void Agent::on_inventory(const GpuInventory& inventory) {
  Hardware& hardware = options_.host.hardware;
  const bool had_gpus = !hardware.gpus.empty();
  options_.description.machine.busy_ports = hardware.busy_ports;
  hardware = options_.description.hardware_with(inventory);
  save_known_gpus(options_.folder, monitor_.gpus());
  if (hardware.pods != PodMode::none) {
    const Result<> written =
        os::replace_file(api::gpu_count_path(options_.folder), std::to_string(hardware.gpus.size()));
    if (!written) log::warn("{}", written.error().message);
  }
  sync_.on_hardware(offered_hardware());
  schedule_report();
  if (!had_gpus) send_gauges();
}

Hardware Agent::offered_hardware() const {
  Hardware offered = options_.host.hardware;
  // In these two cases the kubelet, and not the agent, holds jobs to their limits.
  if (options_.host.pod_image || offered.pods == PodMode::only) offered.enforcement = {true, true, true};
  return offered;
}

void Agent::on_signal() {
  if (!options_.host.pod_image || is_idle()) return loop_.stop();
  sync_.on_reclaimed();
  schedule_report();
}

// Gives the protocol state the current time, and saves the time at which the node became idle.
void Agent::update_clock() {
  if (!has_started_) return;
  sync_.update_clock(os::uptime());
  idle_clock_.save(sync_.idle_since());
}

// Starts the countdown to powering off, which runs from the moment when the agent last had its server.
void Agent::start_power_off_timer() {
  power_off_timer_.set(*options_.power_off_after, [this] {
    update_clock();
    if (sync_.is_settled() && sync_.idle()) power_off("it has had no server for " + to_text(*options_.power_off_after));
    start_power_off_timer();
  });
}

void Agent::on_channel(const net::ChannelPtr& channel) {
  if (channel->name() == api::kFileChannel) return transfers_->on_channel(channel);
  if (channel->name().starts_with(api::kSessionChannel)) return connect_session(loop_, supervisors_, channel);
  channel->close();
}

void Agent::on_refused(const Error& error) {
  // An agent that is due to power off its machine keeps running so that it can do so.
  if (!is_idle() || options_.power_off_after) return;
  refusal_ = {error.kind, error.message + "; if the node was removed, join again with a new token"};
  loop_.stop();
}

Result<> Agent::on_message(api::FromServer& message) {
  if (message.pace) samples_.set_pace(*message.pace);
  if (message.welcome) INSPAN_CHECK(on_welcome(*message.welcome));
  leases_.on_message(message);
  if (message.orders) return on_orders(*message.orders);
  if (message.assignment) {
    const AttemptKey key = message.assignment->key;
    assignments_[key] = std::move(*message.assignment);
  }
  if (message.watch) samples_.watch(*message.watch);
  if (message.log_stored) {
    logs_.on_stored(*message.log_stored);
    report_end_if_delivered(message.log_stored->key);
  }
  if (message.samples_stored) {
    for (const AttemptKey& key : samples_.on_stored()) report_end_if_delivered(key);
  }
  return {};
}

Result<> Agent::on_welcome(const api::Welcome& welcome) {
  Identity& identity = options_.identity;
  if (identity.cluster.empty()) {
    Identity bound = identity;
    bound.cluster = welcome.cluster;
    INSPAN_CHECK(save_identity(options_.folder, bound));
    identity = bound;
  }
  if (identity.cluster != welcome.cluster) {
    changes_cluster_ = is_idle();
    if (changes_cluster_) loop_.stop();
    return fail(ErrorKind::conflict,
                "it is of another cluster than this node's {}; the node joins it when those have ended",
                counted(supervisors_.running(), "running job"));
  }
  options_.host.cluster = welcome.cluster;
  options_.host.node = welcome.node;
  options_.host.hardware.busy_ports = os::listening_ports();
  power_off_timer_.cancel();
  is_power_off_timer_set_ = false;
  update_clock();
  snapshots_.on_connected();
  Hello hello{identity.incarnation, offered_hardware(), sync_.on_connected(), sync_.conditions(),
              sync_.idle(),         sync_.reclaimed(),  sync_.reset(),        sync_.health()};
  hello.supports_recovery = true;
  leases_.fill_hello(hello);
  server_link_.send(api::kControlChannel, {.hello = std::move(hello)});
  logs_.on_connected();
  samples_.on_connected();
  send_gauges();
  return {};
}

Result<> Agent::on_orders(const Orders& orders) {
  update_clock();
  INSPAN_TRY(due, sync_.on_orders(orders));
  schedule_report();
  for (const Order& order : due) execute_order(order);
  assignments_.clear();
  if (orders.reset && (!sync_.reset() || sync_.reset()->id != orders.reset->id)) gpus_.reset(*orders.reset);
  if (orders.trial) {
    if (orders.is_thorough) gpus_.retest();
    health_.take_trial(orders.is_thorough, [this, id = *orders.trial](const std::optional<std::string>& fault) {
      sync_.on_trial({id, fault});
      schedule_report();
    });
  }
  for (const AttemptKey& key : orders.inspect) supervisors_.inspect(key);
  disks_.purge(orders.purge);
  return {};
}

// Applies one of the server's orders. A `run` order begins the start of its attempt.
void Agent::execute_order(const Order& order) {
  const AttemptKey& key = order.key;
  if (order.want == DesiredState::run) {
    const auto assignment = assignments_.find(key);
    if (assignment == assignments_.end()) return supervisors_.end_unstarted(key);
    const std::optional<api::CallerContext>& pod_image = options_.host.pod_image;
    begin(pod_image ? as_host_job_in_pod(assignment->second, *pod_image) : assignment->second);
  } else if (order.want == DesiredState::forget) {
    if (const LocalAttempt* attempt = supervisors_.find(key)) work_folders_.release(attempt->record, key);
    logs_.forget(key);
    samples_.forget(key);
    snapshots_.forget(key);
    outputs_waiting_.erase(key);
    supervisors_.forget(key);
  } else if (supervisors_.find(key) != nullptr) {
    supervisors_.order(key, order.want, order.cause);
  } else if (cancel_start(key)) {
    supervisors_.end_unstarted(key);
  }
}

// Takes the first step of an attempt's start, which is to build its Launch and prepare its working folder. The steps
// that follow are `on_prepared`, `start_when_node_is_ready` and `start_supervisor`. Each step goes on only while the
// attempt is still in `starting_`.
void Agent::begin(const api::Assignment& assignment) {
  const AttemptKey key = assignment.key;
  starting_.insert(key);
  if (assignment.refusal) return fail_start(key, Culprit::job, *assignment.refusal);
  if (const auto fault = health_.fault(assignment.image.has_value())) return fail_start(key, Culprit::node, *fault);
  if (assignment.origin.pod) return on_prepared(key, make_pod_launch(assignment, options_.host, options_.folder));
  Result<attempt::Launch> launch =
      make_launch(assignment, options_.host, work_folders_.root_for(assignment.origin.account),
                  transfers_->blob_folder(assignment.project), sync_.conditions());
  if (!launch) return on_prepared(key, launch);
  launch->record.oversight = {assignment.user, launch->job->max_duration, launch->job->stop_duration,
                              launch->job->stop_signal};
  work_folders_.prepare(
      std::move(*launch), assignment.resumption, [this, key](const Result<attempt::Launch>& prepared) {
        prepared ? on_prepared(key, prepared) : fail_start(key, Culprit::node, prepared.error().message);
      });
}

// Fetches the attempt's uploads and saved folder, if it has any, and then goes on with the start.
void Agent::on_prepared(const AttemptKey& key, const Result<attempt::Launch>& launch) {
  if (!starting_.contains(key)) return;
  if (!launch) return fail_start(key, attempt::culprit_of(launch.error(), Culprit::mismatch), launch.error().message);
  if (!launch->job || (launch->job->uploads.empty() && !launch->job->saved_folder))
    return start_when_node_is_ready(key, *launch);
  transferring_.insert(key);
  report(key, {.preparing = "fetching its files"});
  transfers_->fetch(key, *launch->job, [this, key, launch](const Result<>& fetched) {
    transferring_.erase(key);
    if (!fetched) return fail_start(key, attempt::culprit_of(fetched.error(), Culprit::job), fetched.error().message);
    start_when_node_is_ready(key, *launch);
  });
}

// Waits for the administrator's health script and for the self-tests of the attempt's GPUs, and then goes on.
void Agent::start_when_node_is_ready(const AttemptKey& key, const attempt::Launch& launch) {
  if (health_.is_script_running()) report(key, {.preparing = "waiting for its node's health check"});
  health_.after_script([this, key, launch] {
    if (!starting_.contains(key)) return;
    if (const auto fault = health_.fault()) return fail_start(key, Culprit::node, *fault);
    if (launch.record.devices.empty()) return start_supervisor(key, launch);
    gpus_.when_usable(key, launch.record.devices, [this, key, launch](const Result<>& usable) {
      if (usable) return start_supervisor(key, launch);
      starting_.erase(key);
      supervisors_.end_unstarted(key, ExitKind::gpu_error, usable.error().message);
    });
    if (gpus_.is_waiting(key)) report(key, {.preparing = "waiting for its GPUs to be tested"});
  });
}

// Sets up the attempt's GPU share, if it has one, and hands the attempt to `Supervisors::start`.
void Agent::start_supervisor(const AttemptKey& key, const attempt::Launch& launch) {
  const auto start = [this, key, launch] {
    starting_.erase(key);
    supervisors_.start(key, launch);
    if (!launch.record.devices.empty()) gpus_.refresh(launch.record.devices);
  };
  const attempt::Record& record = launch.record;
  if (record.share_folder.empty()) return start();
  work_folders_.disk().run(
      [record] { return shares::make_folder(record.share_folder, shares::shares_in(record.devices)); },
      [this, key, record, start](const Result<>& made) {
        const bool is_wanted = starting_.contains(key);
        const Result<> opened = made.and_then([&] {
          return is_wanted ? share_server_.open(key, record.share_folder, record.devices, record.spans_nodes)
                           : Result<>();
        });
        if (is_wanted && opened) return start();
        work_folders_.disk().post([folder = record.share_folder] { shares::remove_folder(folder); });
        if (!opened) fail_start(key, attempt::culprit_of(opened.error(), Culprit::mismatch), opened.error().message);
      });
}

// Cancels an attempt's start, and returns whether the attempt was still starting.
bool Agent::cancel_start(const AttemptKey& key) {
  if (starting_.erase(key) == 0) return false;
  if (transferring_.erase(key) > 0) transfers_->cancel(key);
  gpus_.stop_waiting(key);
  return true;
}

void Agent::fail_start(const AttemptKey& key, Culprit culprit, const std::string& cause) {
  if (cancel_start(key)) supervisors_.fail_start(key, culprit, cause);
}

void Agent::on_snapshot_news(const AttemptKey& key) {
  const LocalAttempt* attempt = supervisors_.find(key);
  if (attempt == nullptr) return;
  if (!attempt->progress.ending) return report(key, attempt->progress);
  if (!snapshots_.is_busy(key) && outputs_waiting_.erase(key) > 0) deliver_outputs(*attempt);
  report_end_if_delivered(key);
}

void Agent::deliver_outputs(const LocalAttempt& attempt) {
  const AttemptKey key = attempt.key;
  transferring_.insert(key);
  transfers_->deliver(key, attempt.folder, *attempt.progress.ending->outputs, [this, key](const Result<>& delivered) {
    transferring_.erase(key);
    Progress& progress = ended_.at(key);
    if (!delivered) attempt::report_lost_outputs(*progress.ending, progress.notices, delivered.error());
    report_end_if_delivered(key);
  });
}

DeliveryState Agent::delivery_of(const AttemptKey& key) const {
  if (!ended_.contains(key) || !transferring_.contains(key)) return DeliveryState::none;
  if (!server_link_.connected()) return DeliveryState::awaits_server;
  return transfers_->why_stuck(key).empty() ? DeliveryState::none : DeliveryState::refused;
}

void Agent::abandon_outputs(const AttemptKey& key, const std::string& cause) {
  const std::string refusal = transfers_->why_stuck(key);
  transfers_->cancel(key);
  transferring_.erase(key);
  Progress& progress = ended_.at(key);
  attempt::report_lost_outputs(
      *progress.ending, progress.notices,
      {ErrorKind::no_space, cause + (refusal.empty() ? "" : "; they had waited there since " + refusal)});
  report_end_if_delivered(key);
}

// Reports an attempt's new progress. If the attempt has failed, the node is checked for a cause before the exit status
// is reported.
void Agent::on_attempt_changed(const LocalAttempt& attempt) {
  leases_.on_attempt_changed(attempt);
  snapshots_.on_attempt_changed(attempt);
  logs_.wake(attempt.key, attempt.folder.log());
  if (!attempt.progress.ending) {
    if (attempt.progress.started_at) sampler_.begin(attempt);
    return report(attempt.key, attempt.progress);
  }
  share_server_.close(attempt.key);
  if (!attempt.record.share_folder.empty())
    work_folders_.disk().post([folder = attempt.record.share_folder] { shares::remove_folder(folder); });
  if (attempt.progress.started_at) health_.on_job_ended();
  if (FailureDiagnoser::needs_checks(attempt)) {
    // The exit status is held back, so the server cannot order the attempt forgotten. That keeps `attempt` valid during
    // the checks.
    Progress so_far = attempt.progress;
    so_far.ending.reset();
    report(attempt.key, so_far);
  }
  diagnoser_.diagnose(attempt, [this, &attempt](Progress progress) { on_attempt_ended(attempt, std::move(progress)); });
}

// Begins to deliver an ended attempt's log, samples and outputs. The exit status in `progress` is reported only once
// the server has all three.
void Agent::on_attempt_ended(const LocalAttempt& attempt, Progress progress) {
  progress.ending->used = sampler_.end(attempt);
  samples_.flush(attempt.key);
  ended_[attempt.key] = progress;
  deliveries_.watch(attempt.key);
  transfers_->release(attempt.key);
  if (progress.ending->outputs && snapshots_.is_busy(attempt.key)) {
    outputs_waiting_.insert(attempt.key);
  } else if (progress.ending->outputs) {
    deliver_outputs(attempt);
  }
  progress.ending.reset();
  report(attempt.key, progress);
  report_end_if_delivered(attempt.key);
}

void Agent::report_end_if_delivered(const AttemptKey& key) {
  if (!ended_.contains(key) || transferring_.contains(key) || snapshots_.is_busy(key) || !logs_.delivered(key) ||
      !samples_.delivered(key))
    return;
  report(key, ended_.extract(key).mapped());
}

void Agent::report(const AttemptKey& key, Progress progress) {
  snapshots_.amend(key, progress);
  sync_.on_progress(key, progress);
  schedule_report();
}

// Sends a report from the loop's next iteration, so that several changes share one message.
void Agent::schedule_report() {
  if (std::exchange(is_report_scheduled_, true)) return;
  loop_.post([this] {
    is_report_scheduled_ = false;
    update_clock();
    if (!server_link_.connected()) return;
    if (auto changes = sync_.take_report()) server_link_.send(api::kControlChannel, {.report = std::move(changes)});
  });
}

void Agent::send_gauges() {
  if (!server_link_.connected() || options_.host.hardware.gpus.empty()) return;
  server_link_.send(api::kSampleChannel, {.gauges = gpus_.usage().gauges()});
  gauges_timer_.set(samples_.pace(), [this] { send_gauges(); });
}

std::string Agent::metrics_page() const {
  std::vector<metrics::Tenant> jobs;
  for (const LocalAttempt* attempt : supervisors_.holding_grants()) {
    const attempt::Record& record = attempt->record;
    const Pod pod = record.pod.value_or(Pod());
    jobs.push_back({attempt->key, record.project, record.run, record.devices, pod.name, pod.container});
  }
  metrics::Page page;
  metrics::add_usage(page, {options_.host.node, options_.host.hardware.gpus, jobs}, gpus_.usage().gauges());
  return page.text();
}

}  // namespace inspan::agent
