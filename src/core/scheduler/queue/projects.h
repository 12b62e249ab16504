// Projects and their users: what each is limited to, and what each has now.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/model/attempt.h"
#include "core/model/terms.h"
#include "core/scheduler/placement/room.h"

namespace inspan::scheduler {

struct Team {
  ProjectTerms terms;
  bool limited = false;  // it, or any of its users
  Load held;
  std::map<std::pair<Time, RunId>, std::pair<int, Load>> ending;  // runs with a time limit: their owners and loads
};

// A user in one project.
struct Owner {
  int team = 0;
  std::string user;
  Caps caps;
  Load held;
};

// What is left under caps. What has none is more than any cluster has.
Load room_under(const Caps& caps, const Load& held, std::optional<Microdollars> cost = {});
Load least_of(const Load& a, const Load& b);

Caps caps_of(const Limits& limits, const std::string& user);

class Teams {
 public:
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
  void set_end(int owner, RunId run, Time before, Time after, const Load& load);

  // What a priority counts for against other people's runs.
  int rank(int owner, int priority) const { return std::min(priority, team_of(owner).terms.limits.max_priority); }
  bool outranks(int owner, int priority, int other, int others_priority) const;

  // Absent for one with no limits.
  std::optional<Load> headroom(int owner) const;
  std::optional<Load> ceiling(const std::string& project, const std::string& user) const;

 private:
  std::vector<Team> teams_;
  std::vector<Owner> owners_;
  std::map<std::string, int> by_name_;
  std::map<std::pair<int, std::string>, int> owners_by_name_;
};

}  // namespace inspan::scheduler
