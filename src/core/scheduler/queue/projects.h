// Projects and their users: the quota of each, and what each holds now. Quotas are what users know as `limits`.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "core/model/terms.h"
#include "core/scheduler/placement/room.h"

namespace inspan::scheduler {

// A project's policy, and what its runs hold in all pools together.
struct Team {
  ProjectTerms terms;
  bool limited = false;  // The project, or any of its users, has a quota.
  Load held;
  // The owner and load of each run that has a time limit, by when it ends.
  std::map<std::pair<Time, RunId>, std::pair<int, Load>> ending;
};

// A user in one project. Fair share and users' quotas are counted by owner.
struct Owner {
  int team = 0;
  std::string user;
  Caps caps;
  Load held;
};

// Returns what is left of a quota. An amount that has no limit comes back as more than any cluster has.
Load room_under(const Caps& caps, const Load& held, std::optional<Microdollars> cost = {});
Load least_of(const Load& a, const Load& b);

Caps caps_of(const Limits& limits, const std::string& user);

// Every project and owner that the scheduler has seen. Their ids are indices, and stay valid since none is ever
// removed.
class Teams {
 public:
  // These two functions return an id, and add the project or owner if it is new.
  int team_for(const std::string& project);
  int owner_for(const std::string& project, const std::string& user);
  std::optional<int> find_team(const std::string& project) const;
  void set_terms(const ProjectTerms& terms);

  const Team& team(int index) const { return teams_[index]; }
  const Owner& owner(int index) const { return owners_[index]; }
  const Team& team_of(int owner) const { return teams_[owners_[owner].team]; }
  const std::map<std::string, int>& by_name() const { return by_name_; }

  void hold(int owner, const Load& load);
  void let_go(int owner, const Load& load);
  // Moves the time at which the run must end. Time::max() stands for no time limit.
  void set_end(int owner, RunId run, Time before, Time after, const Load& load);

  // Returns what a priority counts for against other owners' runs.
  int rank(int owner, int priority) const { return std::min(priority, team_of(owner).terms.limits.max_priority); }
  bool outranks(int owner, int priority, int other, int others_priority) const;

  // Returns what the owner may still take under its own quota and its project's, or nothing if neither has one.
  std::optional<Load> headroom(int owner) const;
  // Returns what `headroom` would if the project held nothing.
  std::optional<Load> ceiling(const std::string& project, const std::string& user) const;

 private:
  std::vector<Team> teams_;
  std::vector<Owner> owners_;
  std::map<std::string, int> by_name_;
  std::map<std::pair<int, std::string>, int> owners_by_name_;
};

}  // namespace inspan::scheduler
