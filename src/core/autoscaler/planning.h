// The working state of one plan.
#pragma once

#include "core/autoscaler/plan.h"

namespace inspan::autoscaler {

inline constexpr int kMostGangs = 32;  // This bounds the time of one pass.

class Planning {
 public:
  Planning(Situation situation, const Market& market, Time now);

  Plan finish();

 private:
  struct Draft {
    ChoicePtr choice;
    Launch launch;
  };

  const scheduler::Request& request_of(RunId run) const { return *sandbox_.stays().at(run).request; }
  bool waits(RunId run) const { return sandbox_.stays().at(run).phase == scheduler::Phase::waiting; }
  void add_node(const std::string& name, const std::string& fleet, const Hardware& hardware);
  void let_scheduler_place();
  void add_followers();
  void reckon_costs();
  std::vector<RunId> within_limits(const std::vector<RunId>& runs) const;

  const Suspension* suspension_of(const std::string& fleet, const scheduler::Request& request) const;
  std::vector<std::string> fleets_closed_to(const scheduler::Request& request) const;

  // Of every fleet that can grow for it, the cheapest first.
  Choices choices_for(const scheduler::Request& request, std::size_t part, const std::optional<Site>& site,
                      bool paused_too = false) const;
  std::optional<std::string> why_no_choice(const scheduler::Request& request, const std::optional<Site>& site) const;
  std::optional<Microdollars> max_price_of(const Choice& choice, const std::vector<RunId>& runs) const;
  Draft draft_of(const ChoicePtr& choice, const std::vector<RunId>& runs) const;

  // Gives them to the scheduler, and keeps those that it uses. Gives how many those are.
  std::size_t try_out(std::vector<Draft> drafts);

  void rent_for_singles(const std::vector<RunId>& runs, const std::optional<Site>& site = {});
  void rent_for_volumes(RunId run);
  void explain(RunId run);
  static bool has_room_for(const scheduler::Demand& demand, const scheduler::Node& node);  // for one of its jobs
  std::vector<std::string> in_the_way_of(const scheduler::Demand& demand, const std::string& fleet) const;

  // In gangs.cpp.
  struct Muster;
  std::vector<RunId> with_gangs_in_turn(std::vector<RunId> queue) const;
  void rent_for_gang(RunId run);
  void drain_for(const scheduler::Request& gang, const std::string& fleet, std::int64_t places);
  bool waits_for_earlier_runs(const scheduler::Request& gang, const std::string& fleet) const;
  std::optional<Muster> muster_at(RunId run, const std::string& fleet, const Site& site) const;

  Situation situation_;
  scheduler::Scheduler& sandbox_ = situation_.sandbox;
  const Market& market_;
  Time now_;
  Allowance allowance_;
  std::set<std::string> unborn_;            // the nodes that are coming or drafted
  std::map<RunId, RunId> leaders_;          // of the stand-ins for an array's later elements
  std::map<std::string, Launch> launches_;  // by the name that the sandbox has for it
  std::map<std::string, RunId> reserved_;   // by fleet: the gang for which its free places are kept
  int drafted_ = 0;
  Plan plan_;
};

}  // namespace inspan::autoscaler
