#include "core/scheduler/queue/projects.h"

#include <algorithm>

namespace inspan::scheduler {

Load room_under(const Caps& caps, const Load& held, std::optional<Microdollars> cost) {
  constexpr std::int64_t kPlenty = INT64_MAX / 2;
  Load room{caps.gpus.value_or(MilliGpus{kPlenty}), caps.cpus.value_or(Millicores{kPlenty}),
            caps.memory.value_or(Bytes{kPlenty}), caps.runs ? *caps.runs : kPlenty,
            cost.value_or(Microdollars{kPlenty})};
  return room -= held;
}

Load least_of(const Load& a, const Load& b) {
  return {std::min(a.gpus, b.gpus), std::min(a.cpus, b.cpus), std::min(a.memory, b.memory), std::min(a.runs, b.runs),
          std::min(a.cost, b.cost)};
}

Caps caps_of(const Limits& limits, const std::string& user) {
  const auto named = limits.users.find(user);
  if (named == limits.users.end()) return limits.per_user;
  const Caps& own = named->second;
  const Caps& usual = limits.per_user;
  return {own.gpus ? own.gpus : usual.gpus, own.cpus ? own.cpus : usual.cpus, own.memory ? own.memory : usual.memory,
          own.runs ? own.runs : usual.runs, own.waiting_runs ? own.waiting_runs : usual.waiting_runs};
}

int Teams::team_for(const std::string& project) {
  const auto [entry, is_new] = by_name_.try_emplace(project, static_cast<int>(teams_.size()));
  if (is_new) teams_.push_back({.terms = {.name = project}});
  return entry->second;
}

int Teams::owner_for(const std::string& project, const std::string& user) {
  const int team = team_for(project);
  const auto [entry, is_new] = owners_by_name_.try_emplace({team, user}, static_cast<int>(owners_.size()));
  if (is_new) owners_.push_back({team, user, caps_of(teams_[team].terms.limits, user)});
  return entry->second;
}

std::optional<int> Teams::find_team(const std::string& project) const {
  const auto found = by_name_.find(project);
  return found == by_name_.end() ? std::nullopt : std::optional(found->second);
}

void Teams::set_terms(const ProjectTerms& terms) {
  const int index = team_for(terms.name);
  const Limits& limits = terms.limits;
  teams_[index].terms = terms;
  const auto limits_grants = [](const Caps& caps) { return caps != Caps{.waiting_runs = caps.waiting_runs}; };
  teams_[index].limited =
      limits_grants(limits.project) || limits_grants(limits.per_user) || !limits.users.empty() || limits.hourly_cost;
  for (Owner& owner : owners_) {
    if (owner.team == index) owner.caps = caps_of(limits, owner.user);
  }
}

void Teams::hold(int owner, const Load& load) {
  owners_[owner].held += load;
  teams_[owners_[owner].team].held += load;
}

void Teams::let_go(int owner, const Load& load) {
  owners_[owner].held -= load;
  teams_[owners_[owner].team].held -= load;
}

void Teams::set_end(int owner, RunId run, Time before, Time after, const Load& load) {
  auto& ending = teams_[owners_[owner].team].ending;
  ending.erase({before, run});
  if (after != Time::max()) ending[{after, run}] = {owner, load};
}

bool Teams::outranks(int owner, int priority, int other, int others_priority) const {
  return owner == other ? priority > others_priority : rank(owner, priority) > rank(other, others_priority);
}

std::optional<Load> Teams::headroom(int owner) const {
  const Team& team = team_of(owner);
  if (!team.limited) return std::nullopt;
  return least_of(room_under(team.terms.limits.project, team.held, team.terms.limits.hourly_cost),
                  room_under(owners_[owner].caps, owners_[owner].held));
}

std::optional<Load> Teams::ceiling(const std::string& project, const std::string& user) const {
  const std::optional<int> team = find_team(project);
  if (!team || !teams_[*team].limited) return std::nullopt;
  const Limits& limits = teams_[*team].terms.limits;
  return least_of(room_under(limits.project, {}, limits.hourly_cost), room_under(caps_of(limits, user), {}));
}

}  // namespace inspan::scheduler
