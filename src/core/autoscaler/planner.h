// The working state of one plan. Only plan.cpp and gangs.cpp use it.
#pragma once

#include "core/autoscaler/plan.h"

namespace inspan::autoscaler {

inline constexpr int kMaxGangs = 32;  // This bounds the time that one plan takes.

class Planner {
 public:
  Planner(PlanInput plan_input, const Market& market, Time now);

  Plan finish();

 private:
  // A machine that may be rented, if the sandbox turns out to use it.
  struct Draft {
    ChoicePtr choice;
    Launch launch;
  };

  const scheduler::Request& request_of(RunId run) const { return *sandbox_.runs().at(run).request; }
  bool waits(RunId run) const { return sandbox_.runs().at(run).phase == scheduler::Phase::waiting; }
  void add_node(const std::string& name, const std::string& fleet, const Hardware& hardware);
  void let_scheduler_place();
  // Enqueues stand-ins for the child runs that arrays have yet to make, so that machines are rented for those too.
  void add_stand_ins();
  void recompute_cost_allowance();
  std::vector<RunId> within_limits(const std::vector<RunId>& runs) const;

  const Suspension* suspension_of(const std::string& fleet, const scheduler::Request& request) const;
  std::vector<std::string> fleets_closed_to(const scheduler::Request& request) const;

  // Returns the choices of every fleet that can grow for the run, the cheapest first.
  Choices choices_for(const scheduler::Request& request, std::size_t part, const std::optional<Site>& site,
                      bool paused_too = false) const;
  std::optional<std::string> why_no_choice(const scheduler::Request& request, const std::optional<Site>& site) const;
  std::optional<Microdollars> max_price_of(const Choice& choice, const std::vector<RunId>& runs) const;
  Draft draft_of(const ChoicePtr& choice, const std::vector<RunId>& runs) const;

  // Gives the drafts to the sandbox as nodes, and keeps those that it uses. Returns how many it kept.
  std::size_t try_out(std::vector<Draft> drafts);

  void rent_for_singles(const std::vector<RunId>& runs, const std::optional<Site>& site = {});
  void rent_for_volumes(RunId run);
  // Records why nothing is rented for the run, and which idle nodes are in its way.
  void explain(RunId run);
  // One job of the run is enough.
  static bool has_room_for(const scheduler::Demand& demand, const scheduler::Node& node);
  std::vector<std::string> in_the_way_of(RunId run, const std::string& fleet) const;

  // These are in gangs.cpp.
  bool is_held_against(RunId run, scheduler::NodeId node) const;
  struct GangPurchase;
  std::vector<RunId> with_gangs_in_order(std::vector<RunId> queue) const;
  void rent_for_gang(RunId run);
  void drain_for(const scheduler::Request& gang, const std::string& fleet, std::int64_t places);
  bool waits_for_earlier_runs(const scheduler::Request& gang, const std::string& fleet) const;
  std::optional<GangPurchase> gang_purchase_at(RunId run, const std::string& fleet, const Site& site) const;

  PlanInput input_;
  scheduler::Scheduler& sandbox_ = input_.sandbox;
  const Market& market_;
  Time now_;
  Allowance allowance_;
  std::set<std::string> future_nodes_;      // The nodes that are booting or drafted.
  std::map<RunId, RunId> stand_ins_;        // For each stand-in, the waiting child run that it is a copy of.
  std::map<std::string, Launch> launches_;  // The launches, by the name that the sandbox has for the node.
  std::map<std::string, RunId> reserved_;   // By fleet, the gang for which the fleet's free places are kept.
  int drafted_ = 0;
  Plan plan_;
};

}  // namespace inspan::autoscaler
