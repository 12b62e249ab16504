#include "agent/jobs/supervisors.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <utility>

#include "agent/attempt/failure_cause.h"
#include "agent/attempt/processes.h"
#include "agent/jobs/watchdog.h"
#include "agent/link/identity.h"
#include "agent/shares/folder.h"
#include "base/json/codec.h"
#include "base/os/log.h"
#include "base/os/system.h"

namespace inspan::agent {
namespace {

// Returns the file in which the agent records why it has signalled the job itself, which the supervisor cannot know.
std::string cut_short_path(const attempt::Folder& folder) {
  return folder.path + "/cut-short.json";
}

ExitStatus failed_start(Culprit culprit, const std::string& cause) {
  return {.kind = ExitKind::start_failed,
          .at = os::now(),
          .detail = "the node could not start it: " + cause,
          .culprit = culprit};
}

ExitStatus stopped() {
  return {.kind = ExitKind::stopped, .at = os::now()};
}

char stop_order_for(StopCause cause) {
  if (cause == StopCause::ordinary) return attempt::kStopOrder;
  return cause == StopCause::peer_failed ? attempt::kPeerFailedOrder : attempt::kPeerPausedOrder;
}

void write_order(const attempt::Folder& folder, char order) {
  // The FIFO cannot be opened once the supervisor is gone, and then there is nothing left to order.
  if (const auto orders = os::open_file(folder.orders(), O_WRONLY | O_NONBLOCK))
    std::ignore = ::write(orders->get(), &order, 1);
}

// Applies the agent's reason for signalling a job. Such a job did not end by itself, whatever its exit code.
void apply_cut_short_cause(const std::optional<attempt::FailureCause>& cut_short_cause, ExitStatus& ending) {
  if (!cut_short_cause || (ending.kind > ExitKind::stopped && cut_short_cause->kind != ExitKind::over_disk)) return;
  ending.kind = cut_short_cause->kind;
  ending.detail = cut_short_cause->detail;
  // The job's folder may have been deleted while its outputs were being read.
  if (cut_short_cause->kind == ExitKind::over_disk) ending.outputs.reset();
}

}  // namespace

// An attempt, with the state that only Supervisors needs.
struct Supervisors::Tracked : LocalAttempt, std::enable_shared_from_this<Tracked> {
  explicit Tracked(net::Loop& loop) : retry(loop) {}

  // Returns true if the supervisor has not been spawned, and now never will be.
  bool cancel_spawn() const { return is_spawn_decided && !is_spawn_decided->exchange(true); }

  NewsReader news;
  std::optional<net::FdWatcher> watch;
  net::Timer retry;
  int cleanup_tries = 0;
  // The thread that would spawn the supervisor and `cancel_spawn` race to set this flag.
  std::shared_ptr<std::atomic<bool>> is_spawn_decided;
  bool was_spawned_here = false;
  Watchdog watchdog;
  std::string supervisor_held_up;  // The supervisor's own `held_up` text, which the agent's takes precedence over.
  std::string held_up;             // This field and the next two are the agent's additions to what the supervisor says.
  std::vector<std::string> notices;
  std::optional<attempt::FailureCause> cut_short_cause;
};

Supervisors::Supervisors(net::Loop& loop, const std::string& folder,
                         std::function<void(const LocalAttempt&)> on_attempt_changed)
    : loop_(loop),
      agent_folder_(folder),
      folder_(attempts_path(folder)),
      on_attempt_changed_(std::move(on_attempt_changed)),
      disk_(loop),
      pods_(std::make_unique<PodWatch>(loop, folder, disk_, on_attempt_changed_)) {}

Supervisors::~Supervisors() = default;

Supervisors::Tracked& Supervisors::track(const AttemptKey& key) {
  Tracked& tracked = *(attempts_[key] = std::make_shared<Tracked>(loop_));
  tracked.key = key;
  tracked.folder = {fmt::format("{}/{}", folder_, to_text(key))};
  return tracked;
}

Result<> Supervisors::recover() {
  INSPAN_CHECK(os::make_folder(folder_));
  INSPAN_TRY(names, os::list_folder(folder_));
  for (const std::string& name : names) {
    const std::optional<AttemptKey> key = parse_attempt_key(name);
    if (!key) continue;
    Tracked& tracked = track(*key);
    tracked.record = read_json<attempt::Record>(tracked.folder.record()).value_or(attempt::Record());
    if (const auto saved = read_json<attempt::FailureCause>(tracked.folder.failure_cause()))
      tracked.failure_cause = *saved;
    if (tracked.record.pod) {
      INSPAN_TRY(progress, hand_over(agent_folder_, tracked.folder, tracked.record));
      pods_->add(tracked, progress);
      continue;
    }
    if (const auto cut_short_cause = read_json<attempt::FailureCause>(cut_short_path(tracked.folder)))
      tracked.cut_short_cause = *cut_short_cause;
    auto news = os::open_file(tracked.folder.news(), O_RDONLY | O_NONBLOCK);
    if (!news && news.error().kind != ErrorKind::not_found) return fail(news.error());
    if (news) tracked.news.fifo = std::move(*news);
    // With no supervisor and no ending.json, the job never started, and the server may yet order it to run.
    if (!tracked.news.drain() && !os::exists(tracked.folder.ending())) {
      if (!tracked.record.share_folder.empty()) shares::remove_folder(tracked.record.share_folder);
      forget(*key);
    } else {
      read_news(tracked);
    }
  }
  return {};
}

void Supervisors::start(const AttemptKey& key, const attempt::Launch& launch) {
  Tracked& tracked = track(key);
  tracked.record = launch.record;
  tracked.is_spawn_decided = std::make_shared<std::atomic<bool>>();
  tracked.was_spawned_here = true;
  launch.record.pod ? start_pod(tracked, launch) : spawn(tracked, launch);
}

void Supervisors::start_pod(Tracked& tracked, const attempt::Launch& launch) {
  disk_.run(
      [agent_folder = agent_folder_, folder = tracked.folder, launch] {
        return prepare_folder(folder, launch).and_then([&] { return hand_over(agent_folder, folder, launch.record); });
      },
      [this, known = tracked.weak_from_this(), record = launch.record](const Result<Progress>& progress) {
        const std::shared_ptr<Tracked> pod = known.lock();
        if (!pod || pod->is_spawn_decided->exchange(true)) return pods_->withdraw(record);
        progress ? pods_->add(*pod, *progress) : end(*pod, failed_start(Culprit::node, progress.error().message));
      });
}

// Spawns a supervisor from the disk's thread. A launch without a job makes that supervisor clean up after a dead one.
void Supervisors::spawn(Tracked& tracked, const attempt::Launch& launch) {
  disk_.run(
      [folder = tracked.folder, launch, is_spawn_decided = launch.job ? tracked.is_spawn_decided : nullptr] {
        return spawn_supervisor(folder, launch, [&] { return !is_spawn_decided || !is_spawn_decided->exchange(true); });
      },
      [this, known = tracked.weak_from_this(), has_job = launch.job.has_value()](Result<SupervisorProcess> spawned) {
        const std::shared_ptr<Tracked> own = known.lock();
        if (!own) return;
        if (spawned) return adopt(*own, std::move(*spawned));
        if (!has_job) return spawn_cleanup(*own);
        if (!own->progress.ending) end(*own, failed_start(Culprit::node, spawned.error().message));
      });
}

void Supervisors::adopt(Tracked& tracked, SupervisorProcess process) {
  tracked.supervisor = process.pid;
  tracked.news.fifo = std::move(process.news);
  tracked.watch.emplace(loop_, tracked.news.fifo.get()).when_readable([this, &tracked] { read_news(tracked); });
  // An order that came during the spawn found no supervisor to take it.
  if (const DesiredState desired_state = tracked.watchdog.desired_state(); desired_state != DesiredState::run)
    order(tracked.key, desired_state);
}

void Supervisors::read_news(Tracked& tracked) {
  const bool alive = tracked.news.drain();
  const bool is_abandoned = abandoned_.contains(tracked.key);
  if (auto seen = is_abandoned ? fail(Error()) : read_json<attempt::SupervisorStatus>(tracked.folder.progress())) {
    if (tracked.supervisor == 0) tracked.supervisor = seen->supervisor;
    tracked.group = seen->group.value_or(tracked.group);
    if (!seen->progress.started_at) seen->progress.started_at = tracked.progress.started_at;
    tracked.progress = std::move(seen->progress);
    tracked.supervisor_held_up = tracked.progress.held_up;
  }
  if (!alive) return on_supervisor_exit(tracked);
  if (!tracked.watch) tracked.watch.emplace(loop_, tracked.news.fifo.get());
  tracked.watch->when_readable([this, &tracked] { read_news(tracked); });
  if (!is_abandoned) notify_change(tracked);
}

// Handles the end of file on the `news` FIFO: takes the supervisor's exit status, or cleans up if it left none.
void Supervisors::on_supervisor_exit(Tracked& tracked) {
  tracked.watch.reset();
  tracked.news.fifo.close();
  tracked.held_up.clear();
  Result<Progress> last = read_json<Progress>(tracked.folder.ending());
  const bool has_ending = last && last->ending;
  if (abandoned_.contains(tracked.key)) {
    if (!has_ending) return spawn_cleanup(tracked);
    if (find(tracked.key) == nullptr) remove_folder(tracked.folder);
    abandoned_.erase(AttemptKey(tracked.key));
  } else if (!os::exists(tracked.folder.ending()) && !tracked.progress.started_at) {
    const std::string& words = tracked.news.error_message;
    end(tracked, failed_start(Culprit::node, words.empty() ? "its supervisor ended before it began" : words));
  } else if (has_ending) {
    if (!last->started_at) last->started_at = tracked.progress.started_at;
    tracked.progress = *last;
    end(tracked, *last->ending);
  } else {
    log::warn("the supervisor of attempt {} died; killing what it left", to_text(tracked.key));
    spawn_cleanup(tracked);
    notify_change(tracked);
  }
}

void Supervisors::spawn_cleanup(Tracked& tracked) {
  tracked.retry.set(std::chrono::seconds(tracked.cleanup_tries++ == 0 ? 0 : 1),
                    [this, &tracked] { spawn(tracked, {tracked.record, {}}); });
}

void Supervisors::end(Tracked& tracked, ExitStatus ending) {
  apply_cut_short_cause(tracked.cut_short_cause, ending);
  tracked.progress.exit.reset();
  tracked.progress.ending = std::move(ending);
  tracked.held_up.clear();
  tracked.supervisor_held_up.clear();
  notify_change(tracked);
}

// Merges the agent's additions into the attempt's progress, and tells the Agent of the change.
void Supervisors::notify_change(Tracked& tracked) {
  Progress& progress = tracked.progress;
  progress.held_up = tracked.held_up.empty() ? tracked.supervisor_held_up : tracked.held_up;
  // The supervisor reports an early `exit` while it packs large outputs, or while the disk has no space for the job's
  // last output.
  if (std::optional<ExitStatus>& exit = progress.exit) {
    if (exit->outputs) exit->outputs = kUndeliveredOutputs;
    apply_cut_short_cause(tracked.cut_short_cause, *exit);
  }
  progress.log_is_stuck = progress.exit && !tracked.supervisor_held_up.empty();
  if (progress.log_is_stuck) progress.held_up = "its log waits on its node until the node's disk can take it";
  for (const std::string& notice : tracked.notices) {
    if (std::ranges::count(progress.notices, notice) == 0) progress.notices.push_back(notice);
  }
  on_attempt_changed_(tracked);
}

void Supervisors::fail_start(const AttemptKey& key, Culprit culprit, const std::string& cause) {
  end(track(key), failed_start(culprit, cause));
}

void Supervisors::end_unstarted(const AttemptKey& key, ExitKind kind, std::string detail) {
  end(track(key), {.kind = kind, .at = os::now(), .detail = std::move(detail)});
}

void Supervisors::order(const AttemptKey& key, DesiredState desired_state, StopCause cause) {
  const auto found = attempts_.find(key);
  if (found == attempts_.end() || found->second->progress.ending) return;
  Tracked& tracked = *found->second;
  tracked.watchdog.on_order(desired_state);
  if (tracked.cancel_spawn()) return end(tracked, stopped());
  if (tracked.record.pod) return pods_->order(key, desired_state);
  if (tracked.news.fifo)
    write_order(tracked.folder, desired_state == DesiredState::kill ? attempt::kKillOrder : stop_order_for(cause));
}

void Supervisors::inspect(const AttemptKey& key) {
  const auto found = attempts_.find(key);
  if (found != attempts_.end() && found->second->news.fifo) write_order(found->second->folder, attempt::kInspectOrder);
}

void Supervisors::kill_over_limit(const AttemptKey& key) {
  find(key)->record.pod ? pods_->kill_over_limit(key) : order(key, DesiredState::kill);
}

void Supervisors::kill_over_disk(const AttemptKey& key, const std::string& detail) {
  const auto found = attempts_.find(key);
  if (found == attempts_.end() || found->second->progress.ending) return;
  log::warn("attempt {}: {}", to_text(key), detail);
  cut_short(*found->second, ExitKind::over_disk, detail);
  order(key, DesiredState::kill);
}

bool Supervisors::is_killed_over_disk(const AttemptKey& key) const {
  const auto found = attempts_.find(key);
  return found != attempts_.end() && found->second->cut_short_cause &&
         found->second->cut_short_cause->kind == ExitKind::over_disk;
}

bool Supervisors::has_job_ended(const AttemptKey& key) const {
  const auto found = attempts_.find(key);
  return found != attempts_.end() && found->second->news.job_ended;
}

void Supervisors::cut_short(Tracked& tracked, ExitKind kind, const std::string& detail) {
  if (is_killed_over_disk(tracked.key)) return;
  tracked.cut_short_cause = {kind, os::now(), detail};
  save_cause(cut_short_path(tracked.folder), *tracked.cut_short_cause);
}

void Supervisors::failure_cause(const AttemptKey& key, const attempt::FailureCause& failure_cause) {
  Tracked& tracked = *attempts_.at(key);
  if (!should_replace(failure_cause, tracked.failure_cause)) return;
  // A single bad GPU kernel can raise hundreds of errors.
  const bool is_repeat = tracked.failure_cause && tracked.failure_cause->detail == failure_cause.detail &&
                         failure_cause.at - tracked.failure_cause->at < std::chrono::seconds(1);
  if (is_repeat) return;
  tracked.failure_cause = failure_cause;
  save_cause(tracked.folder.failure_cause(), failure_cause);
}

// Writes a cause to disk in the background. Only a later agent that recovers the attempt reads the file.
void Supervisors::save_cause(const std::string& path, const attempt::FailureCause& failure_cause) {
  disk_.post([path, text = json::encode(failure_cause)] {
    std::ignore = os::replace_file(path, text, os::Durability::process_crash);
  });
}

void Supervisors::add_notice(const AttemptKey& key, const std::string& notice) {
  const auto found = attempts_.find(key);
  if (found == attempts_.end() || std::ranges::count(found->second->notices, notice) > 0) return;
  found->second->notices.push_back(notice);
  if (!found->second->progress.ending) notify_change(*found->second);
}

std::optional<std::string> Supervisors::watch(const std::optional<std::string>& hung_disk, Duration timeout) {
  std::optional<std::string> fault;
  for (const auto& [key, tracked] : attempts_) {
    if (tracked->progress.ending) continue;
    watch(*tracked, hung_disk, timeout);
    if (!tracked->progress.ending && tracked->news.fifo && tracked->watchdog.is_node_at_fault())
      fault = fmt::format("the supervisor of attempt {} (process {}) is stuck", to_text(key), tracked->supervisor);
  }
  return fault;
}

void Supervisors::watch(Tracked& tracked, const std::optional<std::string>& hung_disk, Duration timeout) {
  if (hung_disk && tracked.cancel_spawn()) return end(tracked, failed_start(Culprit::node, *hung_disk));
  // A supervisor's process id can be trusted only while it holds the FIFO. Its children can hold the FIFO too, for a
  // moment, so the name is checked as well.
  if (!tracked.news.fifo || tracked.cleanup_tries > 0 ||
      !attempt::process_name(tracked.supervisor).starts_with("inspan-superv"))
    return;
  const Watchdog::Decision decision =
      tracked.watchdog.check({tracked, tracked.news, tracked.was_spawned_here, hung_disk, timeout});
  if (decision.cut_short) cut_short(tracked, *decision.cut_short, "");
  if (decision.should_abandon) return abandon(tracked, hung_disk.value_or(decision.held_up));
  if (std::exchange(tracked.held_up, decision.held_up) != decision.held_up) notify_change(tracked);
}

// Kills a stuck supervisor and its job, and ends the attempt without waiting where that is safe. A process that is
// stuck in the kernel may die only much later, but it runs none of its own code meanwhile.
void Supervisors::abandon(Tracked& tracked, const std::string& cause) {
  log::warn("the supervisor of attempt {} does not act, and is killed", to_text(tracked.key));
  const std::vector<pid_t> processes = live_processes(tracked);
  ::kill(tracked.supervisor, SIGKILL);
  for (const pid_t pid : processes) ::kill(pid, SIGKILL);
  // The supervisor may have started the job just before the signal came.
  tracked.news.drain();
  const bool never_started = tracked.was_spawned_here && !tracked.news.job_started;
  // Without a cgroup, nothing but the supervisor's death shows that a container is gone.
  const bool is_unseen = tracked.record.engine && tracked.group.memory.empty() && tracked.group.unified.empty();
  const bool is_ending = tracked.cut_short_cause || tracked.watchdog.desired_state() != DesiredState::run;
  if (!never_started && (!is_ending || is_unseen || !live_processes(tracked).empty())) return;
  abandoned_[tracked.key] = tracked.shared_from_this();
  if (!never_started)
    tracked.notices.emplace_back(
        "its supervisor was stuck and was killed, so the end of its log may be missing, and no outputs were saved");
  // A folder of the job's own can hang too, so the node's checks decide whether this was the node's fault.
  end(tracked, is_ending ? stopped() : failed_start(Culprit::mismatch, cause));
}

void Supervisors::forget(const AttemptKey& key) {
  const auto tracked = attempts_.extract(key);
  if (tracked && !abandoned_.contains(key)) remove_folder(tracked.mapped()->folder);
}

void Supervisors::remove_folder(const attempt::Folder& folder) {
  disk_.run([path = folder.path] { return os::remove_tree(path); },
            [](const Result<>& removed) {
              if (!removed) log::warn("{}", removed.error().message);
            });
}

const LocalAttempt* Supervisors::find(const AttemptKey& key) const {
  const auto found = attempts_.find(key);
  return found == attempts_.end() ? nullptr : found->second.get();
}

std::vector<const LocalAttempt*> Supervisors::all() const {
  std::vector<const LocalAttempt*> found;
  found.reserve(attempts_.size());
  for (const auto& [key, tracked] : attempts_) found.push_back(tracked.get());
  return found;
}

std::vector<const LocalAttempt*> Supervisors::holding_grants() const {
  std::vector<const LocalAttempt*> found = live();
  std::erase_if(found, [](const LocalAttempt* attempt) { return attempt->progress.exit.has_value(); });
  return found;
}

std::vector<const LocalAttempt*> Supervisors::live() const {
  std::vector<const LocalAttempt*> found = all();
  std::erase_if(found, [](const LocalAttempt* attempt) { return attempt->progress.ending.has_value(); });
  return found;
}

}  // namespace inspan::agent
