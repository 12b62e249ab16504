#include "agent/agent.h"

#include <algorithm>
#include <utility>

#include "agent/attempt/culprit.h"
#include "agent/attempt/failure_cause.h"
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

Agent::Agent(net::Loop& loop, Setup setup, gpu_helper::Monitor& monitor)
    : loop_(loop),
      setup_(std::move(setup)),
      uplink_(loop, setup_.servers, setup_.token,
              {[this](api::FromServer& message) { return on_message(message); },
               [this] {
                 assignments_.clear();
                 if (setup_.power_off_after && !std::exchange(is_counting_down_, true)) count_down();
               },
               [this](const net::ChannelPtr& channel) { on_channel(channel); },
               [this](const Error& error) { on_refused(error); }}),
      supervisors_(loop, setup_.folder, [this](const Supervised& attempt) { on_news(attempt); }),
      work_folders_(loop, setup_.folder, setup_.work_root),
      monitor_(monitor),
      gpus_(
          loop, monitor,
          {[this] { return supervisors_.holding(); }, [this](const AttemptKey& key) { return supervisors_.find(key); },
           [this](const AttemptKey& key, const attempt::Blame& blame) { supervisors_.blame(key, blame); },
           [this](const AttemptKey& key) { supervisors_.punish(key); }},
          setup_.folder, share_folders_on(work_folders_.disk(), "self-test", [this] { return scratch_folder(); }),
          {[this](const GpuInventory& inventory) { on_inventory(inventory); },
           [this](const std::vector<GpuCondition>& conditions) {
             ledger_.on_conditions(conditions);
             report_soon();
             dial_if_ready();
           },
           [this](const ResetProgress& progress) {
             ledger_.on_reset(progress);
             report_soon();
           }}),
      desk_(loop, [this](const std::string& uuid, auto then) { gpus_.list_processes(uuid, std::move(then)); }),
      sampler_(loop, gpus_.usage(), [this](const AttemptKey& key, const Sample& sample) { samples_.add(key, sample); }),
      transfers_(Transfers::make(loop, setup_.folder + "/cache")),
      health_(loop, setup_.health,
              {setup_.host, setup_.folder, work_folders_.roots(), [this] { return supervisors_.running(); },
               [this] { return temp_roots(); }, [this] { on_health(); },
               [this](const container::Engine& engine) { on_engine_found(engine); }}),
      reclaimer_(loop, setup_.folder, supervisors_, work_folders_,
                 {[this] {
                    const auto has_started = [](const Supervised* attempt) {
                      return attempt->record.pod || attempt->progress.started_at;
                    };
                    return !starting_.empty() || !std::ranges::all_of(supervisors_.live(), has_started);
                  },
                  [this](FolderRemoval removal) {
                    removals_.add(std::move(removal));
                    report_soon();
                  },
                  [this](const AttemptKey& key) {
                    if (!ended_.contains(key) || !transferring_.contains(key)) return Delivery::none;
                    if (!uplink_.connected()) return Delivery::awaits_server;
                    return transfers_->why_stuck(key).empty() ? Delivery::none : Delivery::refused;
                  },
                  [this](const AttemptKey& key, const std::string& cause) { give_up_outputs(key, cause); }}) {}

Result<> Agent::start() {
  if (setup_.exporter) {
    INSPAN_TRY(listener, serve_metrics(loop_, *setup_.exporter, [this] { return metrics_page(); }));
    exporter_ = std::move(listener);
  }
  INSPAN_CHECK(supervisors_.take_over());
  for (const Supervised* attempt : supervisors_.live()) {
    const Result<> opened =
        desk_.open(attempt->key, attempt->record.share_folder, attempt->record.devices, attempt->record.spans_nodes);
    if (!opened) log::warn("attempt {} will not take turns: {}", to_text(attempt->key), opened.error().message);
  }
  if (setup_.host.hardware.pods != Pods::none) INSPAN_CHECK(os::make_folder(api::pods_folder(setup_.folder)));
  gpus_.start();
  if (clock_.noted()) ledger_.resume_idleness(*clock_.noted());
  has_started_ = true;
  keep_time();
  if (setup_.spot_notices) {
    spot_watch_.emplace(loop_, *setup_.spot_notices, [this] {
      ledger_.on_reclaimed();
      report_soon();
    });
  }
  is_counting_down_ = setup_.power_off_after.has_value();
  if (is_counting_down_) count_down();
  // A node whose self-tests and checks are quick joins with their results. A slower node joins when this timer fires,
  // and its runs wait for the results.
  dial_due_.set(std::chrono::seconds(3), [this] { dial_once(); });
  watch_node();
  return {};
}

// Runs once a second: starts the health checks that are due, and has each supervisor's watchdog check it.
void Agent::watch_node() {
  watch_due_.set(std::chrono::seconds(1), [this] { watch_node(); });
  health_.tick();
  const std::optional<std::string> hung_disk = health_.hung_disk();
  health_.set_supervisor_fault(supervisors_.watch(hung_disk, setup_.health.stall_timeout));
  while (hung_disk && !starting_.empty()) fail_start(AttemptKey(*starting_.begin()), Culprit::node, *hung_disk);
  removals_.save();
  report_soon();
}

void Agent::on_health() {
  ledger_.on_health(health_.health());
  report_soon();
  if (!health_.hung_disk()) reclaimer_.tend(health_.disks_in_use());
  dial_if_ready();
}

std::set<std::string> Agent::temp_roots() const {
  std::set<std::string> roots;
  for (const Supervised* attempt : supervisors_.live()) {
    if (!attempt->record.temp_folder.empty()) roots.insert(os::parent_of(attempt->record.temp_folder));
  }
  return roots;
}

void Agent::on_engine_found(const container::Engine& engine) {
  log::info("found the container engine {}", engine.name);
  setup_.description.set_engine(engine);
  setup_.host.engine = engine.socket;
  Hardware& hardware = setup_.host.hardware;
  hardware.container_engine = engine.name;
  std::erase(hardware.problems, std::exchange(setup_.description.engine_problem, ""));
  ledger_.on_hardware(offered_hardware());
}

// Returns the folder in which GPUs' self-tests write. It fails while that disk has a fault, which postpones the tests.
Result<std::string> Agent::scratch_folder() const {
  if (health_.hung_disk() || !health_.is_work_disk_sound())
    return fail(ErrorKind::unavailable, "{}", health_.fault().value_or(""));
  return setup_.work_root.empty() ? setup_.folder : setup_.work_root;
}

void Agent::dial_if_ready() {
  if (has_started_ && gpus_.is_ready() && health_.is_ready()) dial_once();
}

void Agent::dial_once() {
  if (!std::exchange(has_dialled_, true)) uplink_.dial();
}

void Agent::on_inventory(const GpuInventory& inventory) {
  Hardware& hardware = setup_.host.hardware;
  const bool had_gpus = !hardware.gpus.empty();
  setup_.description.machine.busy_ports = hardware.busy_ports;
  hardware = setup_.description.with(inventory);
  save_known_gpus(setup_.folder, monitor_.gpus());
  if (hardware.pods != Pods::none) {
    const Result<> written = os::replace_file(api::gpu_count_path(setup_.folder), std::to_string(hardware.gpus.size()));
    if (!written) log::warn("{}", written.error().message);
  }
  ledger_.on_hardware(offered_hardware());
  report_soon();
  if (!had_gpus) send_gauges();
}

Hardware Agent::offered_hardware() const {
  Hardware offered = setup_.host.hardware;
  // In these two cases the kubelet, and not the agent, holds jobs to their limits.
  if (setup_.host.pod_image || offered.pods == Pods::only) offered.enforcement = {true, true, true};
  return offered;
}

void Agent::on_signal() {
  if (!setup_.host.pod_image || is_idle()) return loop_.stop();
  ledger_.on_reclaimed();
  report_soon();
}

// Gives the protocol state the current time, and saves the time at which the node became idle.
void Agent::keep_time() {
  if (!has_started_) return;
  ledger_.keep_time(os::uptime());
  clock_.note(ledger_.idle_since());
}

// Starts the countdown to powering off, which runs from the moment when the agent last had its server.
void Agent::count_down() {
  power_off_due_.set(*setup_.power_off_after, [this] {
    keep_time();
    if (ledger_.is_settled() && ledger_.idle())
      power_off("it has had no server for " + to_text(*setup_.power_off_after));
    count_down();
  });
}

void Agent::on_channel(const net::ChannelPtr& channel) {
  if (channel->name() == api::kFileChannel) return transfers_->on_channel(channel);
  if (channel->name().starts_with(api::kSessionChannel)) return join_session(loop_, supervisors_, channel);
  channel->close();
}

void Agent::on_refused(const Error& error) {
  // An agent that is due to power off its machine keeps running so that it can do so.
  if (!is_idle() || setup_.power_off_after) return;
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
  Identity& identity = setup_.identity;
  if (identity.cluster.empty()) {
    Identity bound = identity;
    bound.cluster = welcome.cluster;
    INSPAN_CHECK(save_identity(setup_.folder, bound));
    identity = bound;
  }
  if (identity.cluster != welcome.cluster) {
    changes_cluster_ = is_idle();
    if (changes_cluster_) loop_.stop();
    return fail(ErrorKind::conflict,
                "it is of another cluster than this node's {}; the node joins it when those have ended",
                counted(supervisors_.running(), "running job"));
  }
  setup_.host.cluster = welcome.cluster;
  setup_.host.node = welcome.node;
  setup_.host.hardware.busy_ports = os::listening_ports();
  power_off_due_.cancel();
  is_counting_down_ = false;
  keep_time();
  Hello hello{identity.incarnation, offered_hardware(),  ledger_.on_connected(), ledger_.conditions(),
              ledger_.idle(),       ledger_.reclaimed(), ledger_.reset(),        ledger_.health()};
  leases_.describe(hello);
  uplink_.send(api::kControlChannel, {.hello = std::move(hello)});
  logs_.on_connected();
  samples_.on_connected();
  send_gauges();
  return {};
}

Result<> Agent::on_orders(const Orders& orders) {
  keep_time();
  INSPAN_TRY(due, ledger_.on_orders(orders));
  report_soon();
  for (const Order& order : due) carry_out(order);
  assignments_.clear();
  if (orders.reset && (!ledger_.reset() || ledger_.reset()->id != orders.reset->id)) gpus_.reset(*orders.reset);
  if (orders.trial) {
    health_.examine(false, true, [this, id = *orders.trial](const std::optional<std::string>& fault) {
      ledger_.on_trial({id, fault});
      report_soon();
    });
  }
  for (const RunId run : orders.purge) purges_.try_emplace(run, false);
  purge_released();
  return {};
}

// Purges a run's folders once the node has none of the run's attempts left. An attempt that was replaced may have to be
// killed first.
void Agent::purge_released() {
  for (auto& [run, has_begun] : purges_) {
    const auto is_of_run = [id = run](const Supervised* attempt) { return attempt->key.run == id; };
    if (has_begun || std::ranges::any_of(supervisors_.all(), is_of_run)) continue;
    has_begun = true;
    work_folders_.purge(setup_.host.cluster, run, [this, id = run](bool are_gone) {
      if (!are_gone) {
        // The disk may be read-only for a while, so the purge is retried.
        purges_[id] = false;
        return purge_due_.set(std::chrono::seconds(10), [this] { purge_released(); });
      }
      purges_.erase(id);
      ledger_.on_purged(id);
      report_soon();
    });
  }
}

// Applies one of the server's orders. A `run` order begins the start of its attempt.
void Agent::carry_out(const Order& order) {
  const AttemptKey& key = order.key;
  if (order.want == Want::run) {
    const auto assignment = assignments_.find(key);
    if (assignment == assignments_.end()) return supervisors_.give_up(key);
    const std::optional<api::Caller>& pod_image = setup_.host.pod_image;
    begin(pod_image ? inside_pod(assignment->second, *pod_image) : assignment->second);
  } else if (order.want == Want::forget) {
    if (const Supervised* attempt = supervisors_.find(key)) work_folders_.release(attempt->record, key);
    logs_.forget(key);
    samples_.forget(key);
    supervisors_.forget(key);
  } else if (supervisors_.find(key) != nullptr) {
    supervisors_.order(key, order.want);
  } else if (cancel_start(key)) {
    supervisors_.give_up(key);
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
  if (assignment.origin.pod) return on_prepared(key, launch_of_pod(assignment, setup_.host, setup_.folder));
  Result<attempt::Launch> ready = launch_of(assignment, setup_.host, work_folders_.root_for(assignment.origin.account),
                                            transfers_->blob_folder(assignment.project), ledger_.conditions());
  if (!ready) return on_prepared(key, ready);
  ready->record.oversight = {assignment.user, ready->job->max_duration, ready->job->stop_duration};
  work_folders_.prepare(std::move(*ready), assignment.resumption, [this, key](const Result<attempt::Launch>& prepared) {
    prepared ? on_prepared(key, prepared) : fail_start(key, Culprit::node, prepared.error().message);
  });
}

// Fetches the attempt's uploads and saved folder, if it has any, and then goes on with the start.
void Agent::on_prepared(const AttemptKey& key, const Result<attempt::Launch>& ready) {
  if (!starting_.contains(key)) return;
  if (!ready) return fail_start(key, attempt::culprit_of(ready.error(), Culprit::mismatch), ready.error().message);
  if (!ready->job || (ready->job->uploads.empty() && !ready->job->saved_folder)) return launch(key, *ready);
  transferring_.insert(key);
  report(key, {.preparing = "fetching its files"});
  transfers_->fetch(key, *ready->job, [this, key, ready](const Result<>& fetched) {
    transferring_.erase(key);
    if (!fetched) return fail_start(key, attempt::culprit_of(fetched.error(), Culprit::job), fetched.error().message);
    launch(key, *ready);
  });
}

// Waits for the administrator's health script and for the self-tests of the attempt's GPUs, and then goes on.
void Agent::launch(const AttemptKey& key, const attempt::Launch& ready) {
  if (health_.is_script_running()) report(key, {.preparing = "waiting for its node's health check"});
  health_.after_script([this, key, ready] {
    if (!starting_.contains(key)) return;
    if (const auto fault = health_.fault()) return fail_start(key, Culprit::node, *fault);
    if (ready.record.devices.empty()) return start_now(key, ready);
    gpus_.when_usable(key, ready.record.devices, [this, key, ready](const Result<>& usable) {
      if (usable) return start_now(key, ready);
      starting_.erase(key);
      supervisors_.give_up(key, EndKind::gpu_error, usable.error().message);
    });
    if (gpus_.is_waiting(key)) report(key, {.preparing = "waiting for its GPUs to be tested"});
  });
}

// Sets up the attempt's GPU share, if it has one, and hands the attempt to `Supervisors::start`.
void Agent::start_now(const AttemptKey& key, const attempt::Launch& ready) {
  const auto start = [this, key, ready] {
    starting_.erase(key);
    supervisors_.start(key, ready);
    if (!ready.record.devices.empty()) gpus_.refresh(ready.record.devices);
  };
  const attempt::Record& record = ready.record;
  if (record.share_folder.empty()) return start();
  work_folders_.disk().run(
      [record] { return shares::make_folder(record.share_folder, shares::shares_in(record.devices)); },
      [this, key, record, start](const Result<>& made) {
        const bool is_wanted = starting_.contains(key);
        const Result<> opened = made.and_then([&] {
          return is_wanted ? desk_.open(key, record.share_folder, record.devices, record.spans_nodes) : Result<>();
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

void Agent::deliver_outputs(const Supervised& attempt) {
  const AttemptKey key = attempt.key;
  transferring_.insert(key);
  transfers_->deliver(key, attempt.folder, *attempt.progress.ending->outputs, [this, key](const Result<>& delivered) {
    transferring_.erase(key);
    Progress& progress = ended_.at(key);
    if (!delivered) attempt::lose_outputs(*progress.ending, progress.notices, delivered.error());
    report_end_if_delivered(key);
  });
}

void Agent::give_up_outputs(const AttemptKey& key, const std::string& cause) {
  const std::string refusal = transfers_->why_stuck(key);
  transfers_->cancel(key);
  transferring_.erase(key);
  Progress& progress = ended_.at(key);
  attempt::lose_outputs(
      *progress.ending, progress.notices,
      {ErrorKind::no_space, cause + (refusal.empty() ? "" : "; they had waited there since " + refusal)});
  report_end_if_delivered(key);
}

// Reports an attempt's new progress. If the attempt has failed, the node is checked for a cause before the exit status
// is reported.
void Agent::on_news(const Supervised& attempt) {
  leases_.on_news(attempt);
  logs_.wake(attempt.key, attempt.folder.log());
  const std::optional<Ending>& ending = attempt.progress.ending;
  if (!ending) {
    if (attempt.progress.started_at) sampler_.begin(attempt);
    return report(attempt.key, attempt.progress);
  }
  desk_.close(attempt.key);
  if (!attempt.record.share_folder.empty())
    work_folders_.disk().post([folder = attempt.record.share_folder] { shares::remove_folder(folder); });
  if (attempt.progress.started_at) health_.on_job_ended();
  const bool has_failed = ending->kind == EndKind::exited && ending->exit_code != 0;
  const bool did_not_start = ending->kind == EndKind::start_failed;
  if (!did_not_start && (!has_failed || attempt.record.pod)) return on_end(attempt);
  // The exit status is held back, so the server cannot order the attempt forgotten. That keeps `attempt` valid for the
  // callbacks below.
  Progress so_far = attempt.progress;
  so_far.ending.reset();
  report(attempt.key, so_far);
  if (!did_not_start) return examine_failure(attempt);
  // The server hears of the node's fault no later than of the failure that the fault explains.
  health_.examine(attempt.record.engine.has_value(), ending->culprit == Culprit::node,
                  [this, &attempt](const std::optional<std::string>& fault) { on_end(attempt, fault); });
}

// Checks whether a GPU error or a full disk explains a job's failure, and then goes on to `on_attempt_ended`.
void Agent::examine_failure(const Supervised& attempt) {
  const auto examine_disks = [this, &attempt] {
    health_.read_disks(
        [this, &attempt] { reclaimer_.examine(health_.disks_in_use(), [this, &attempt] { on_end(attempt); }); });
  };
  attempt.record.devices.empty() ? examine_disks() : gpus_.examine(attempt, examine_disks);
}

// Completes an attempt's exit status, and begins to deliver its log, samples and outputs. The exit status is reported
// only once the server has all three.
void Agent::on_end(const Supervised& attempt, const std::optional<std::string>& node_fault) {
  Progress progress = attempt.progress;
  if (node_fault) progress.ending->culprit = Culprit::node;
  if (!attempt.record.pod) amend_ending(attempt, progress);
  reclaimer_.amend_ending(attempt.key, progress);
  progress.ending->used = sampler_.end(attempt);
  samples_.flush(attempt.key);
  ended_[attempt.key] = progress;
  deliveries_.watch(attempt.key);
  transfers_->release(attempt.key);
  if (progress.ending->outputs) deliver_outputs(attempt);
  progress.ending.reset();
  report(attempt.key, progress);
  report_end_if_delivered(attempt.key);
}

void Agent::report_end_if_delivered(const AttemptKey& key) {
  if (!ended_.contains(key) || transferring_.contains(key) || !logs_.delivered(key) || !samples_.delivered(key)) return;
  report(key, ended_.extract(key).mapped());
}

void Agent::report(const AttemptKey& key, const Progress& progress) {
  ledger_.on_progress(key, progress);
  report_soon();
}

// Sends a report from the loop's next iteration, so that several changes share one message.
void Agent::report_soon() {
  if (std::exchange(report_due_, true)) return;
  loop_.post([this] {
    report_due_ = false;
    keep_time();
    if (!uplink_.connected()) return;
    if (auto changes = ledger_.take_report()) uplink_.send(api::kControlChannel, {.report = std::move(changes)});
  });
}

void Agent::send_gauges() {
  if (!uplink_.connected() || setup_.host.hardware.gpus.empty()) return;
  uplink_.send(api::kSampleChannel, {.gauges = gpus_.usage().gauges()});
  gauges_due_.set(samples_.pace(), [this] { send_gauges(); });
}

std::string Agent::metrics_page() const {
  std::vector<metrics::Tenant> tenants;
  for (const Supervised* attempt : supervisors_.holding()) {
    const attempt::Record& record = attempt->record;
    const Pod pod = record.pod.value_or(Pod());
    tenants.push_back({attempt->key, record.project, record.run, record.devices, pod.name, pod.container});
  }
  metrics::Page page;
  metrics::add_use(page, {setup_.host.node, setup_.host.hardware.gpus, tenants}, gpus_.usage().gauges());
  return page.text();
}

}  // namespace inspan::agent
