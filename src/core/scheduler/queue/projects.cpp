#include "core/scheduler/queue/projects.h"

#include <algorithm>

namespace inspan::scheduler {

Load room_under(const Quota& quota, const Load& held, std::optional<Microdollars> cost) {
  constexpr std::int64_t kPlenty = INT64_MAX / 2;
  Load room{quota.gpus.value_or(MilliGpus{kPlenty}), quota.cpus.value_or(Millicores{kPlenty}),
            quota.memory.value_or(Bytes{kPlenty}), quota.runs ? *quota.runs : kPlenty,
            cost.value_or(Microdollars{kPlenty})};
  return room -= held;
}

Load least_of(const Load& a, const Load& b) {
  return {std::min(a.gpus, b.gpus), std::min(a.cpus, b.cpus), std::min(a.memory, b.memory), std::min(a.runs, b.runs),
          std::min(a.cost, b.cost)};
}

Quota user_quota(const Limits& limits, const std::string& user) {
  const auto named = limits.users.find(user);
  if (named == limits.users.end()) return limits.per_user;
  const Quota& own = named->second;
  const Quota& usual = limits.per_user;
  return {own.gpus ? own.gpus : usual.gpus, own.cpus ? own.cpus : usual.cpus, own.memory ? own.memory : usual.memory,
          own.runs ? own.runs : usual.runs, own.waiting_runs ? own.waiting_runs : usual.waiting_runs};
}

ProjectId ProjectTable::project_id_for(const std::string& project) {
  const auto [entry, is_new] = by_name_.try_emplace(project, projects_.next_id());
  if (is_new) projects_.push_back({.policy = {.name = project}});
  return entry->second;
}

OwnerId ProjectTable::owner_for(const std::string& project, const std::string& user) {
  const ProjectId project_id = project_id_for(project);
  const auto [entry, is_new] = owners_by_name_.try_emplace({project_id, user}, owners_.next_id());
  if (is_new) owners_.push_back({project_id, user, user_quota(projects_[project_id].policy.limits, user)});
  return entry->second;
}

std::optional<ProjectId> ProjectTable::find_project(const std::string& project) const {
  const auto found = by_name_.find(project);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

void ProjectTable::set_policy(const ProjectPolicy& policy) {
  const ProjectId project_id = project_id_for(policy.name);
  const Limits& limits = policy.limits;
  projects_[project_id].policy = policy;
  const auto limits_grants = [](const Quota& quota) { return quota != Quota{.waiting_runs = quota.waiting_runs}; };
  projects_[project_id].has_quota =
      limits_grants(limits.project) || limits_grants(limits.per_user) || !limits.users.empty() || limits.hourly_cost;
  for (const OwnerId id : owners_.ids()) {
    Owner& owner = owners_[id];
    if (owner.project_id == project_id) owner.quota = user_quota(limits, owner.user);
  }
}

void ProjectTable::add_held(OwnerId owner, const Load& load) {
  owners_[owner].held += load;
  projects_[owners_[owner].project_id].held += load;
}

void ProjectTable::remove_held(OwnerId owner, const Load& load) {
  owners_[owner].held -= load;
  projects_[owners_[owner].project_id].held -= load;
}

void ProjectTable::set_end(OwnerId owner, RunId run, Time before, Time after, const Load& load) {
  auto& ending = projects_[owners_[owner].project_id].ending;
  ending.erase({before, run});
  if (after != Time::max()) ending[{after, run}] = {owner, load};
}

bool ProjectTable::outranks(OwnerId owner, int priority, OwnerId other, int others_priority) const {
  return owner == other ? priority > others_priority : rank(owner, priority) > rank(other, others_priority);
}

std::optional<Load> ProjectTable::headroom(OwnerId owner) const {
  const ProjectState& project = project_of(owner);
  if (!project.has_quota) return std::nullopt;
  return least_of(room_under(project.policy.limits.project, project.held, project.policy.limits.hourly_cost),
                  room_under(owners_[owner].quota, owners_[owner].held));
}

std::optional<Load> ProjectTable::ceiling(const std::string& project, const std::string& user) const {
  const std::optional<ProjectId> project_id = find_project(project);
  if (!project_id || !projects_[*project_id].has_quota) return std::nullopt;
  const Limits& limits = projects_[*project_id].policy.limits;
  return least_of(room_under(limits.project, {}, limits.hourly_cost), room_under(user_quota(limits, user), {}));
}

}  // namespace inspan::scheduler
