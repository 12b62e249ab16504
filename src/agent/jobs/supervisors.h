// The attempts on this node: starts their supervisors, finds them again after a restart, and follows what they write.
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

class Supervisors {
 public:
  // `folder` is the agent's. `on_news` is called when an attempt is first seen, and whenever it or its log may have
  // changed.
  Supervisors(net::Loop& loop, const std::string& folder, std::function<void(const Supervised&)> on_news);
  ~Supervisors();

  Result<> take_over();

  // One that cannot be started is reported as ended.
  void start(const AttemptKey& key, const attempt::Launch& launch);

  // These two are for one that has not been given to `start`.
  void fail_start(const AttemptKey& key, Culprit culprit, const std::string& cause);
  void give_up(const AttemptKey& key, EndKind kind = EndKind::stopped, std::string detail = "");

  void order(const AttemptKey& key, Want want);

  // Notes something that would explain a bad end.
  void blame(const AttemptKey& key, const attempt::Blame& blame);

  // For what it has been blamed for. A job ends, and a pod loses its processes, which the kubelet may start again.
  void punish(const AttemptKey& key);

  // Kills a job that is filling a disk. It ends as `over_disk`, and its outputs are not kept.
  void kill_over_disk(const AttemptKey& key, const std::string& detail);
  bool is_killed_over_disk(const AttemptKey& key) const;

  // Whether its own processes are known to be gone, so that any that it has are saving its outputs.
  bool has_job_ended(const AttemptKey& key) const;

  // Adds to the notices that its supervisor gives.
  void add_notice(const AttemptKey& key, const std::string& notice);

  // Has each supervisor's Watchdog look at it. Gives the node's fault, if one of them shows that it has one.
  std::optional<std::string> watch(const std::optional<std::string>& hung_disk, Duration timeout);

  void forget(const AttemptKey& key);

  const Supervised* find(const AttemptKey& key) const;
  std::vector<const Supervised*> all() const;
  std::vector<const Supervised*> live() const;

  // The live ones whose processes have not ended. The grants of the others may have gone to new jobs.
  std::vector<const Supervised*> holding() const;
  int running() const { return static_cast<int>(live().size()); }

 private:
  struct Tracked;

  Tracked& track(const AttemptKey& key);
  void start_pod(Tracked& tracked, const attempt::Launch& launch);
  void spawn(Tracked& tracked, const attempt::Launch& launch);
  void adopt(Tracked& tracked, SupervisorProcess process);
  void read_news(Tracked& tracked);
  void on_gone(Tracked& tracked);
  void clear_up(Tracked& tracked);
  void watch(Tracked& tracked, const std::optional<std::string>& hung_disk, Duration timeout);
  void cut_short(Tracked& tracked, EndKind kind, const std::string& detail);
  void write_note(const std::string& path, const attempt::Blame& blame);
  void abandon(Tracked& tracked, const std::string& cause);
  void end(Tracked& tracked, Ending ending);
  void tell(Tracked& tracked);
  void remove_folder(const attempt::Folder& folder);

  net::Loop& loop_;
  std::string agent_folder_;
  std::string folder_;
  std::function<void(const Supervised&)> on_news_;
  std::map<AttemptKey, std::shared_ptr<Tracked>> attempts_;
  std::map<AttemptKey, std::shared_ptr<Tracked>>
      abandoned_;  // Until their supervisors have died and been cleared up after.
  BlockingQueue disk_;
  std::unique_ptr<PodWatch> pods_;
};

}  // namespace inspan::agent
