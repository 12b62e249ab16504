// The scheduler, with a record of what it has decided. Each call that is an event lets it decide all that follows.
// With INSPAN_TRACE set it prints both.
#pragma once

#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include <gmock/gmock.h>

#include "core/scheduler/explain/explain.h"
#include "unit/core/machines.h"

namespace inspan::testing {

using namespace std::chrono_literals;
using scheduler::Decision;
using scheduler::Phase;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

// Two pairs of GPUs.
inline Hardware usual_node() {
  return with_links(machine(32, gigabytes(256), 4), 2);
}

struct Site {
  struct Known {
    scheduler::Request request;
    Phase phase = Phase::waiting;
    std::vector<Placement> placements;
    bool admitted_to_cells = false;
    RunId evicted_for;
    int evictions = 0;
  };

  void add_node(const std::string& name, const Hardware& hardware = usual_node());
  void add_racks(int racks);  // of two usual nodes each: n1 and n2 in r1, and so on
  void set_health(const std::string& node, scheduler::Health health);
  std::string apply(const std::vector<ProjectPolicy>& projects);  // "applied", or why not

  // `who` is a project, or PROJECT/USER. A run is named #ID.
  scheduler::Request request_for(const std::string& who, const RunSpec& spec) const;
  RunId submit(const std::string& who, const RunSpec& spec);
  std::string refusal(const std::string& who, const RunSpec& spec) const;  // or "accepted"

  // Cancels one that has not started. One that was evicted goes back in the queue.
  void end(RunId run);
  void settle();

  bool runs(RunId run) const { return known.at(run).phase == Phase::running; }
  bool waits(RunId run) const { return known.at(run).phase == Phase::waiting; }
  bool is_guaranteed(RunId run) const { return !waits(run) && known.at(run).placements.front().seat; }
  std::vector<RunId> leaving() const;
  std::string node(RunId run) const { return known.at(run).placements.at(0).node; }
  std::vector<std::string> nodes(RunId run) const;
  std::vector<int> indices(RunId run) const;
  std::vector<std::string> why(RunId run) const;  // as "KIND: message and detail"
  std::vector<std::string> shortfall(const std::string& project) const;

  scheduler::Scheduler scheduler;
  Time now{1000h};
  std::map<RunId, Known> known;  // until they end
  RunId last_run;
  bool traces = std::getenv("INSPAN_TRACE") != nullptr;

  // Each is called before the record changes.
  std::function<void(const Decision&)> on_decision;
  std::function<void(const Known&)> on_enqueue;
};

class Scheduling : public ::testing::Test, public Site {};

}  // namespace inspan::testing
