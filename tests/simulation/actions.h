// What can happen in a step. Each part of the world lists its own actions, faults among them, at the end of its file.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "simulation/world.h"

// An action is counted under its function's name.
#define INSPAN_ACTION(kind, weight, take)     \
  ::inspan::simulation::Action {              \
    Kind::kind, weight, take, #kind " " #take \
  }

namespace inspan::simulation {

enum class Kind : std::uint8_t {
  work,   // goes on until there is none left
  load,   // stops when the world turns calm
  fault,  // likewise, and each seed has its own mix of them
};

struct Action {
  Kind kind = Kind::work;
  int weight = 0;
  bool (*take)(World&) = nullptr;  // false, with nothing changed, if it applies to nothing just now
  std::string_view name;
};

std::vector<Action> admin_actions();
std::vector<Action> backend_actions();
std::vector<Action> client_actions();
std::vector<Action> fence_actions();
std::vector<Action> gpu_actions();
std::vector<Action> kubernetes_actions();
std::vector<Action> lease_actions();
std::vector<Action> machine_actions();
std::vector<Action> network_actions();
std::vector<Action> proxy_actions();
std::vector<Action> server_actions();
std::vector<Action> sickness_actions();
std::vector<Action> idle_monitor_actions();
std::vector<Action> training_actions();

// What the machine's agent finds when it checks its node, is put on trial, and starts an attempt.
NodeHealth health_of(const Machine& machine);
TrialResult trial_of(const Machine& machine, std::int64_t id);
std::optional<ExitStatus> failure_to_start(const World& world, const Machine& machine, const AttemptKey& key);

void add_machines(World& world);
void add_backend(World& world);

// For an attempt that the machine has on its disk.
void start_process(World& world, Machine& machine, const AttemptKey& key);

// Gives a new process the files that its attempt starts with, or returns why that fails.
std::optional<ExitStatus> failure_to_restore(World& world, const AttemptKey& key);
void restore_files(World& world, const AttemptKey& key);

// Takes a snapshot of the attempt's files, if its run saves any, and notes it on the machine's disk.
void save_files(World& world, Machine& machine, const AttemptKey& key, bool is_final);

// Notes what a node's reports publish. Call it before the server reads them.
void note_publications(World& world, const std::vector<AttemptReport>& reports);

// What a hung job says of its stacks.
void inspect(World& world, Machine& machine, const AttemptKey& key);

// Lets time pass. Meanwhile fenced jobs exchange their heartbeats, and their nodes renew their leases.
void pass_time_until(World& world, Time until);

// Renews the lease of the link's node at once, if nothing is in the way.
void renew_promptly(World& world, Link& link);

// Cuts the machine off from the server for a while.
void isolate(World& world, Machine& machine);

// An agent that has no link dials the server, and the server reads a message.
bool connect(World& world);
bool deliver_to_server(World& world);

// After a commit and its orders: lets the links whose hello it had give leases.
void offer_leases(World& world);

// Ends the step, and then takes the state from the store again.
void commit_and_restore(World& world);

// Breaks the links that lost a message, and ends every delay.
void mend_network(World& world);

// Absent while the watcher has no run to watch.
std::optional<Time> next_look(const World& world);

}  // namespace inspan::simulation
