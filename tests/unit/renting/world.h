// The control core with a store, a cloud and agents around it. Promises 3, 5 and 6 are checked at every step.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <set>
#include <string>

#include <gmock/gmock.h>

#include "core/control/control.h"
#include "protocol/agent_sync/agent_sync.h"
#include "simulation/random.h"
#include "simulation/sky.h"
#include "unit/core/machines.h"

namespace inspan::testing {

using namespace std::chrono_literals;

inline RunSpec retried_on_all(RunSpec spec) {
  spec.retry = Retry{.on_no_capacity = false};
  return spec;
}

class World {
 public:
  struct Machine {
    Instance instance;
    Time made_at;
    std::optional<Time> gone_at;
    bool booted = false;
    bool cut = false;
    Time silent_since;
    LinkId link;  // 0 while it is not connected
    AgentSync ledger;
    std::set<AttemptKey> running;
  };

  // In percent, where they are chances.
  struct Weather {
    Duration boot_time = 1min;
    Duration call_time = 200ms;
    Duration lag = 0s;
    Duration link_time = 5ms;
    int lost_replies = 0;
    int lost_requests = 0;
    int refusals = 0;
    int failed_deletes = 0;
    int failed_lists = 0;
    int never_join = 0;
    int failed_starts = 0;
    std::set<std::string> broken;                        // types or regions whose machines never join
    std::function<void(Machine&)> on_boot;               // of each machine that would join
    std::function<void(Machine&, const Run&)> on_start;  // of each job
    std::function<std::optional<BackendAnswer>(const Offer&)> denies;
    std::set<std::string> refused;  // types, zones, or both joined by a space
    std::function<void(Hardware&)> truly;
  };

  explicit World(const std::vector<Priced>& offers = usual_offers(), BackendTraits traits = {.idempotent = true},
                 std::uint64_t seed = 1);

  void set_fleet(CloudFleet fleet);
  void set_fleet(int min, int max, Duration idle = 5min) {
    set_fleet({.nodes = {min, min, max}, .idle_duration = idle});
  }
  void delete_fleet(const std::string& name = "cloud");
  void resume_fleet(const std::string& name = "cloud");
  void add_own_node(const std::string& name, const Hardware& hardware);
  void add_stranger(const std::string& id);

  Result<RunId> try_submit(RunSpec spec, Duration lasts, const std::string& project = "main",
                           const std::string& user = "ann");
  RunId submit(RunSpec spec, Duration lasts = 1h) { return try_submit(std::move(spec), lasts).value(); }
  void stop(RunId run);

  void pass(Duration time);
  void restart(Duration downtime);
  void cut(Machine& machine, Duration length);
  void destroy(Machine& machine);  // behind the server's back
  void speak(Machine& machine);
  void step();

  Machine& machine(const std::string& node);
  const Run& run(RunId id) const { return runs.at(id); }
  Status status(RunId id) const { return run(id).state.status; }
  std::string why(RunId id) const { return control::why_pending(state, state.runs.at(id), now); }
  std::vector<std::string> live() const;  // the types of the rented machines, sorted
  int made() const;
  double spent() const;  // in dollars
  bool is_suspended(const std::string& fleet = "cloud") const { return fleets_.at(fleet).suspended_at.has_value(); }
  std::vector<std::string> said(const std::string& kind) const;  // the messages of such events

  Time now{1000h};
  Weather weather;
  simulation::Random random;
  control::State state;
  std::list<Machine> machines;
  std::map<RunId, Run> runs;  // as stored, and so are the next
  std::map<std::string, Instance> instances;
  std::vector<Time> creates;
  std::set<RunId> stopped;
  std::vector<Event> events;
  std::function<void(const Changes&)> on_commit;

 private:
  void at(Duration later, std::function<void()> act) { agenda_.emplace(now + later, std::move(act)); }
  void tell_server(Duration later, const std::function<void()>& act);
  void store(const Changes& changes);
  void check_giving_back(const Instance& instance);
  void connect(Machine& machine);
  void disconnect(Machine& machine);
  void obey(Machine& machine, const Orders& orders);
  void end(Machine& machine, const AttemptKey& key, ExitKind kind);
  BackendAnswer create(const Instance& instance);
  BackendAnswer remove(const Instance& instance);
  BackendAnswer list();
  void run_errand(const BackendCall& backend_call);
  bool chance(int percent) { return random.below(100) < percent; }

  BackendTraits traits_;
  std::multimap<Time, std::function<void()>> agenda_;
  std::map<RunId, Duration> lengths_;
  std::map<std::string, Node> nodes_;
  std::map<std::string, FleetRecord> fleets_;
  std::map<std::string, VolumeRecord> volumes_;
  std::map<std::string, ProjectRecord> projects_;
  std::map<std::string, Hardware> own_;
  LinkId last_link_;
  int starts_ = 0;  // of the server
  bool is_up_ = true;
};

}  // namespace inspan::testing
