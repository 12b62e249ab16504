// Projects and their users: the quota of each, and what each holds now. Quotas are what users know as `limits`.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "core/model/attempt.h"
#include "core/model/project_policy.h"
#include "core/scheduler/ids.h"
#include "core/scheduler/placement/room.h"

namespace inspan::scheduler {

// A project's policy, and what its runs hold in all pools together.
struct ProjectState {
  ProjectPolicy policy;
  bool has_quota = false;  // The project, or any of its users, has a quota.
  Load held;
  // The owner and load of each run that has a time limit, by when it ends.
  std::map<std::pair<Time, RunId>, std::pair<OwnerId, Load>> ending;
};

// A user in one project. Fair share and users' quotas are counted by owner.
struct Owner {
  ProjectId project_id;
  std::string user;
  Quota quota;
  Load held;
};

// Returns what is left of a quota. An amount that has no limit comes back as more than any cluster has.
Load room_under(const Quota& quota, const Load& held, std::optional<Microdollars> cost = {});
Load least_of(const Load& a, const Load& b);

Quota user_quota(const Limits& limits, const std::string& user);

// Every project and owner that the scheduler has seen. Their ids stay valid, since none is ever removed.
class ProjectTable {
 public:
  // These two functions return an id, and add the project or owner if it is new.
  ProjectId project_id_for(const std::string& project);
  OwnerId owner_for(const std::string& project, const std::string& user);
  std::optional<ProjectId> find_project(const std::string& project) const;
  void set_policy(const ProjectPolicy& policy);

  const ProjectState& project(ProjectId id) const { return projects_[id]; }
  const Owner& owner(OwnerId id) const { return owners_[id]; }
  const ProjectState& project_of(OwnerId owner) const { return projects_[owners_[owner].project_id]; }
  const std::map<std::string, ProjectId>& by_name() const { return by_name_; }

  void add_held(OwnerId owner, const Load& load);
  void remove_held(OwnerId owner, const Load& load);
  // Moves the time at which the run must end. Time::max() stands for no time limit.
  void set_end(OwnerId owner, RunId run, Time before, Time after, const Load& load);

  // Returns what a priority counts for against other owners' runs.
  int rank(OwnerId owner, int priority) const {
    return std::min(priority, project_of(owner).policy.limits.max_priority);
  }
  bool outranks(OwnerId owner, int priority, OwnerId other, int others_priority) const;

  // Returns what the owner may still take under its own quota and its project's, or nothing if neither has one.
  std::optional<Load> headroom(OwnerId owner) const;
  // Returns what `headroom` would if the project held nothing.
  std::optional<Load> ceiling(const std::string& project, const std::string& user) const;

 private:
  IdVector<ProjectId, ProjectState> projects_;
  IdVector<OwnerId, Owner> owners_;
  std::map<std::string, ProjectId> by_name_;
  std::map<std::pair<ProjectId, std::string>, OwnerId> owners_by_name_;
};

}  // namespace inspan::scheduler
