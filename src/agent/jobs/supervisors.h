// The agent's table of the attempts on its node. It spawns their supervisors, finds them again after a restart, and
// follows what they write in their folders (attempt/folder.h).
//
// This is step 2 of the path to a job's process that agent.h lists. `Supervisors::start` calls `spawn_supervisor`
// (jobs/supervisor_process.h), which runs one inspan-supervisor process for the attempt. The path goes on inside that
// process, in supervisor/supervise.h.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "agent/disk/blocking_queue.h"
#include "agent/jobs/pod_watch.h"
#include "agent/jobs/supervisor_process.h"
#include "base/net/loop.h"
#include "base/os/file.h"

namespace inspan::agent {

// The owner of every LocalAttempt, from its start until the server orders it forgotten. The Agent calls it on the event
// loop, and its writes to disk run on a BlockingQueue.
class Supervisors {
 public:
  // `folder` is the agent's data folder. `on_attempt_changed` is called when an attempt is first seen, and whenever the
  // attempt or its log may have changed.
  Supervisors(net::Loop& loop, const std::string& folder, std::function<void(const LocalAttempt&)> on_attempt_changed);
  ~Supervisors();

  // Recovers the attempts that an earlier agent left, by reading their folders.
  Result<> recover();

  // Spawns the attempt's supervisor, or hands a pod over to the kubelet. An attempt that cannot be started is reported
  // as ended.
  void start(const AttemptKey& key, const attempt::Launch& launch);

  // Ends an attempt that has not been given to `start`, as a failed start or with the given kind of exit status.
  void fail_start(const AttemptKey& key, Culprit culprit, const std::string& cause);
  void end_unstarted(const AttemptKey& key, ExitKind kind = ExitKind::stopped, std::string detail = "");

  // Passes a stop or kill order to the attempt's supervisor, or cancels a supervisor that has not been spawned yet.
  void order(const AttemptKey& key, DesiredState desired_state, StopCause cause = StopCause::ordinary);

  // Asks the attempt's supervisor for the stacks of the job's ranks, which then appear in its progress.
  void inspect(const AttemptKey& key);

  // Records an event that would explain why the attempt ends badly.
  void failure_cause(const AttemptKey& key, const attempt::FailureCause& failure_cause);

  // Kills an attempt for the failure cause that has been recorded. A job ends, and a pod loses its processes, which the
  // kubelet may start again.
  void kill_over_limit(const AttemptKey& key);

  // Kills a job that is filling a disk. The job ends as `over_disk`, and its outputs are not kept.
  void kill_over_disk(const AttemptKey& key, const std::string& detail);
  bool is_killed_over_disk(const AttemptKey& key) const;

  // Returns whether the job's own processes are known to be gone, so that any process left is saving its outputs.
  bool has_job_ended(const AttemptKey& key) const;

  // Adds a notice to those that the attempt's supervisor gives.
  void add_notice(const AttemptKey& key, const std::string& notice);

  // Has each supervisor's Watchdog check it. Returns the node's fault, if a stuck supervisor shows that the node has
  // one.
  std::optional<std::string> watch(const std::optional<std::string>& hung_disk, Duration timeout);

  // Drops the attempt, and removes its folder.
  void forget(const AttemptKey& key);

  const LocalAttempt* find(const AttemptKey& key) const;
  std::vector<const LocalAttempt*> all() const;
  // Returns the attempts that have no exit status yet.
  std::vector<const LocalAttempt*> live() const;

  // Returns the live attempts whose processes have not ended. The grants of the others may have gone to new jobs.
  std::vector<const LocalAttempt*> holding_grants() const;
  int running() const { return static_cast<int>(live().size()); }

 private:
  struct Tracked;

  Tracked& track(const AttemptKey& key);
  void start_pod(Tracked& tracked, const attempt::Launch& launch);
  void spawn(Tracked& tracked, const attempt::Launch& launch);
  void adopt(Tracked& tracked, SupervisorProcess process);
  void read_news(Tracked& tracked);
  void on_supervisor_exit(Tracked& tracked);
  void spawn_cleanup(Tracked& tracked);
  void watch(Tracked& tracked, const std::optional<std::string>& hung_disk, Duration timeout);
  void cut_short(Tracked& tracked, ExitKind kind, const std::string& detail);
  void save_cause(const std::string& path, const attempt::FailureCause& failure_cause);
  void abandon(Tracked& tracked, const std::string& cause);
  void end(Tracked& tracked, ExitStatus ending);
  void notify_change(Tracked& tracked);
  void remove_folder(const attempt::Folder& folder);

  net::Loop& loop_;
  std::string agent_folder_;
  std::string folder_;
  std::function<void(const LocalAttempt&)> on_attempt_changed_;
  std::map<AttemptKey, std::shared_ptr<Tracked>> attempts_;
  std::map<AttemptKey, std::shared_ptr<Tracked>>
      abandoned_;  // These stay until their supervisors have died and been cleaned up after.
  BlockingQueue disk_;
  std::unique_ptr<PodWatch> pods_;
};

}  // namespace inspan::agent
