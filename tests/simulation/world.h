// Everything in a simulated cluster: the shipped core on both sides, and models of all that surrounds it.
#pragma once

#include <algorithm>
#include <deque>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "core/control/control.h"
#include "core/control/nodes/leases.h"
#include "core/control/runs/idle_detector.h"
#include "core/policy/attempt_lease.h"
#include "core/policy/gang_fence.h"
#include "protocol/agent_sync/agent_sync.h"
#include "simulation/random.h"
#include "simulation/store.h"

namespace inspan::simulation {

inline constexpr const char* kBackend = "sky";

// The fleet that is left once faults stop. It may then rent any machines, and keeps none.
inline constexpr const char* kLastFleet = "cloud";

// What an attempt says when it cannot read the files that it is to start from.
inline constexpr const char* kDamagedFiles = "its saved files are damaged";

// How long a run may be idle, under each of the rules on that.
inline constexpr Duration kPatience = std::chrono::seconds(20);

struct Process {
  Grant grant;
  bool had_its_hardware = false;            // when it started
  bool stays = false;                       // it ends only by a signal or a fault
  DesiredState signal = DesiredState::run;  // the strongest it was sent
  std::optional<AttemptLease> lease;
  std::optional<GangFence> fence;
  bool awaits_thaw = false;  // Its fence has frozen it, and only the server can undo that.
};

// What an agent has in memory.
struct Agent {
  AgentSync sync;
  std::deque<Order> due;         // carried out one at a time, so that a crash can fall between any two
  std::set<AttemptKey> changed;  // on disk, and not yet read
  std::int64_t leader = 0;       // the latest that has welcomed it
  AttemptLease lease;
  Duration contact_until{};  // with the server, as a fence counts it
  Duration stopped_until{};
};

// A machine with a hung disk stalls the starts that it is given. With either other sickness it fails them.
enum class Sickness : std::uint8_t { none, unnoticed, reported, hung_disk };

// Its disk and its processes outlive its agent.
struct Machine {
  std::string name;
  std::string fleet;
  Hardware hardware;
  std::string instance;  // its id, if it is rented
  int incarnation = 1;
  std::map<AttemptKey, Progress> disk;
  std::map<AttemptKey, Process> processes;
  std::vector<GpuCondition> conditions;
  OtherPods other_pods;
  bool reclaimed = false;  // its cloud has given notice
  Duration busy_at{};      // when a process of it last ended
  std::optional<Agent> agent;
  Time unreachable_until;
  bool keeps_leases = true;  // Otherwise it has the programs of a release from before leases.
  Sickness sickness = Sickness::none;
  bool supports_recovery = true;  // That takes `keeps_leases` too.
  Duration without_peers_until{};
};

// The messages about leases on one link. They keep their order, and each renewal follows the orders sent before it.
struct LeaseTraffic {
  std::deque<LeaseRequest> requests;
  std::deque<std::pair<std::int64_t, LeaseRenewal>> renewals;
  // The server's end.
  std::optional<control::LeaseGrant> terms;
  std::optional<Duration> asked_at;
  std::int64_t orders_sent = 0;
  bool is_vouched = false;  // Its hello has been committed.
  bool is_taken = false;
  // The agent's end.
  std::int64_t orders_taken = 0;
  Duration next_request{};
  bool has_renewed = false;
};

// A connection. Each end closes by itself, and learns late that the other has.
struct Link {
  control::Peer peer;
  Machine* machine = nullptr;  // null once it has been destroyed
  std::string instance;        // the machine's
  bool server_end_open = true;
  bool agent_end_open = true;
  bool frozen = false;  // its server end is open in the server that is paused
  bool cut = false;     // carries nothing more
  bool lost_a_message = false;
  bool greeted = false;  // the server has had its hello
  Time stalled_until;
  std::deque<std::variant<Hello, Report>> to_server;
  std::deque<Orders> to_agent;
  std::vector<std::variant<Hello, Report>> had_by_server;
  std::vector<Orders> had_by_agent;
  LeaseTraffic lease;
};

// What a server has in memory.
struct Server {
  control::State state;
  std::int64_t leader = 0;
  LinkId last_link;
  bool mid_step = false;                                       // it has had events since its last commit
  std::vector<std::pair<std::string, Result<RunId>>> answers;  // by idempotency key; sent after the commit
  std::vector<RunId> stops;                                    // confirmed after the commit
  std::map<std::string, bool> drains;                          // whether each node is to be draining, once committed
  std::set<std::string> removed_by_force;                      // since the last commit, while they were silent
  std::optional<control::StepResult> unsent;                   // committed just before it was paused
  std::map<RunId, control::IdleDetector> idle_detectors;
  Time next_look;  // at those
};

struct World;

// An event on its way to the leader's engine from another of its threads. It outlasts a commit that fails.
struct Letter {
  std::string text;
  std::function<void(World&)> deliver;
};

// On its way to the backend, which serves it whatever has become of the server.
struct Call {
  BackendCall backend_call;
  std::int64_t leader = 0;
};

// A machine as its cloud knows it.
struct CloudMachine {
  Instance instance;
  Time made_at;
  std::optional<Time> gone_at;
  bool boots = false;  // it has yet to, and will
  bool late = false;   // made after its call's time limit, so that only a sweep may find it
};

// A pod as Kubernetes knows it.
struct KubePod {
  Submission submission;
  std::optional<AttemptKey> bound;  // to the place of that attempt
  bool deleted = false;
};

// What a job's own files were from some time on.
struct FileVersion {
  Time since;
  std::string bundle;
};

// One attempt of a whole run.
using RunAttempt = std::pair<RunId, int>;

// What really happened, which only the checkers read.
struct History {
  std::map<AttemptKey, int> starts;
  std::set<AttemptKey> succeeded;
  std::map<std::string, RunId> acknowledged;  // by idempotency key
  std::set<RunId> stops_asked;
  std::set<RunId> stops_confirmed;
  std::set<RunId> claimed;
  std::set<std::pair<RunId, int>> doomed;  // runs that had cause to be stopped, and the number of their attempts then
  std::set<AttemptKey> found;              // of pods that another scheduler placed
  std::map<RunId, Time> last_committed;
  std::set<std::string> draining;
  std::set<AttemptKey> removed_by_force;   // with their node
  std::map<std::string, Time> last_heard;  // or when the server started, if that is later
  RunId first_since_jump;                  // Earlier runs have times from before the clock was set back.
  Time changed_at;                         // the store, or the world when it turned calm
  std::map<AttemptKey, std::vector<FileVersion>> files;
  std::set<std::pair<AttemptKey, std::string>> published;  // the bundles that the server was told of by live attempts
  Time clock_stepped_at;                                   // The times in `files` are comparable only since then.
  std::set<RunAttempt> working;      // fenced gangs that have been whole, and that nothing has disturbed since
  std::set<AttemptKey> unreachable;  // to a peer, at some time
  std::map<RunId, std::map<int, RetryCause>> setbacks;  // by attempt
  std::map<RunId, std::vector<Attempt>> healing;        // the last jobs of the runs whose nodes are to be kept
};

// How often each action was taken, each kind of event committed and each feature reached.
using Tally = std::map<std::string, std::int64_t, std::less<>>;

struct World {
  Random random;
  Tally& tally;
  bool ignores_leases = false;       // No process is ever frozen, which a checker must notice.
  Time now{std::chrono::days(365)};  // as the server has it
  Duration clock_error{};
  bool clock_has_jumped = false;  // in this step
  bool calm = false;              // faults and new requests have stopped
  bool closing = false;           // and services, which have settled, are stopped
  control::Settings settings{
      .lost_after = std::chrono::minutes(1), .cluster = "ours", .lease_over_restart = std::chrono::minutes(4)};
  Store store;
  std::optional<Server> server;
  std::optional<Server> paused;  // it may wake as the leader still, or replaced
  std::list<Letter> letters;
  std::list<Machine> machines;
  std::map<AttemptKey, Process> orphans;  // They have outlived their agent's data folder.
  std::list<Link> links;
  std::list<Call> calls;
  std::list<CloudMachine> vms;
  std::map<std::string, bool> volumes;        // every one that the cloud has made, by id: whether it still exists
  std::map<std::string, KubePod> pods;        // by uid
  std::map<std::string, RunSpec> unanswered;  // submissions that clients keep sending, by idempotency key
  std::set<std::string> damaged_bundles;
  int keys_made = 0;
  bool has_projects = !random.one_in(3);  // whose administrators set guarantees and limits
  bool has_cloud = random.one_in(2);
  bool has_services = random.one_in(2);
  bool has_pods = random.one_in(3);
  bool is_for_training = random.one_in(6);  // Its nodes are alike, and its tasks are gangs that fill them.
  History history;

  std::int64_t step = 0;
  std::deque<std::string> recent_steps;

  // Records what the step is about to do, so that it is there if the core aborts.
  void note(const std::string& what);
  void count(std::string_view what);

  // The time on every machine's boot clock.
  Duration uptime() const { return now.time_since_epoch() - clock_error; }

  bool is_frozen(const Process& process) const {
    if (!process.lease || ignores_leases) return false;
    if (!process.fence) return !process.lease->holds(uptime());
    return process.awaits_thaw || uptime() >= process.fence->runs_until(process.lease->ends_at());
  }
  bool is_awake(const Machine& machine) const {
    return machine.agent && (calm || machine.agent->stopped_until <= uptime());
  }
  bool carries(const Link& link) const { return !link.cut && link.stalled_until <= now; }

  // Whether the machine's agent has been told to kill the attempt, and has yet to.
  static bool is_doomed_by_order(const Machine& machine, const AttemptKey& key) {
    return machine.agent && std::ranges::any_of(machine.agent->due, [&](const Order& order) {
             return order.key == key && order.want == DesiredState::kill;
           });
  }

  // Whether there is a server, and it has nothing that the store does not.
  bool is_between_steps() const { return server && !server->mid_step; }

  // The server's state, for an event.
  control::State& engine();

  // The run's attempts, as the server has them now, have cause to be stopped.
  void doom(RunId run);

  // None for a machine that is gone.
  const std::map<AttemptKey, Process>& processes_on(const std::string& node) const;

  // The link that the machine's agent uses, or null.
  Link* link_of(const Machine& machine);

  void close_server_end(Link& link);
};

// Ends the program, with the seed and the recent steps.
[[noreturn]] void violated(const std::string& promise);

}  // namespace inspan::simulation
