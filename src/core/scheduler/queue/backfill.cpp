#include "core/scheduler/queue/backfill.h"

#include <algorithm>

namespace inspan::scheduler {
namespace {

constexpr int kMostLinesConsidered = 8;

double seconds_in(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// Returns the first class, not among `seen`, that `eq_class` would overtake on those kinds of node. A class that is
// behind counts too if it is larger and was waiting first. Otherwise users who each ask for little could keep it out
// for ever.
std::optional<int> first_before(const Pool& pool, const Ranking& ranking, const Line& line, KindMask kinds,
                                const std::vector<int>& seen) {
  const std::vector<Line>& lines = pool.queue.lines();
  const std::int64_t weight = line.least.weight();
  std::optional<int> first;
  for (const auto& [key, family] : pool.queue.families()) {
    if ((family.need.kinds & kinds) == 0) continue;
    for (const auto& [who, lane] : family.lanes) {
      // The rest of an owner queue's classes are behind its first, and much like it.
      const auto own = std::ranges::find_if(lane.lines, [&](const auto& entry) {
        const Line& other = lines[entry.second];
        return !other.hopeless && &other != &line && std::ranges::count(seen, entry.second) == 0;
      });
      if (own == lane.lines.end()) continue;
      const Line& other = lines[own->second];
      if (first && !ranking.ahead(other, lines[*first])) continue;
      if (ranking.ahead(other, line) || (!pool.seniors_waived && ranking.senior(other, line) &&
                                         other.least.weight() > weight && !ranking.outranks(line, other))) {
        first = own->second;
      }
    }
  }
  return first;
}

// Plans a reservation on the nodes where the class's run can start soonest. A job without a time limit is expected to
// last as long again as it has so far, and at least an hour.
std::optional<Hold> plan_hold(const Pool& pool, const Ranking& ranking, int index, KindMask kinds) {
  const Line& line = pool.queue.lines()[index];
  const Time now = ranking.now;
  const auto makes_way = [&](const Tenant& tenant) {
    return tenant.phase == Phase::leaving ||
           (tenant.preemptible && ranking.teams.outranks(line.owner, line.priority, tenant.owner, tenant.priority));
  };
  const auto wait_for = [&](const Tenant& tenant) -> std::optional<double> {
    if (tenant.seated) return std::nullopt;
    if (makes_way(tenant)) return 0;
    if (tenant.ends != Time::max()) return seconds_in(std::max(tenant.ends - now, Duration()));
    return seconds_in(std::max<Duration>(now - tenant.since, std::chrono::hours(1)));
  };
  Access access{.kinds = kinds, .cap = cap_for(*line.demand, ranking.headroom(line))};
  if (!line.need.preemptible) access.fence.emplace(pool.books);
  const auto spots = place_displacing(pool.books, pool.mix, *line.demand, access,
                                      {wait_for, [](const Tenant& /*unused*/) { return false; }, true});
  if (!spots) return std::nullopt;

  Hold hold{.line = index, .by = now};
  std::int64_t largest = 0;
  for (const Spot& spot : *spots) {
    const Node& node = pool.books.node(spot.node);
    hold.kinds |= kind_bit(node.shelf);
    hold.places[spot.node] = spot.use;
    for (const RunId run : spot.displaced) {
      const Tenant& tenant = *node.tenant(run);
      hold.awaited.insert(run);
      largest = std::max(largest, tenant.weight);
      if (!makes_way(tenant)) hold.by = std::max(*hold.by, tenant.ends);
    }
  }
  if (hold.by == Time::max()) hold.by.reset();
  if (hold.awaited.empty()) return std::nullopt;
  hold.gathering = hold.awaited.size() > 1 || largest < load_of(*spots).weight();
  hold.review_at = now + hold.patience;
  return hold;
}

bool same_nodes(const Hold& a, const Hold& b) {
  const auto node = [](const auto& place) { return place.first; };
  return std::ranges::equal(a.places, b.places, {}, node, node);
}

// Adds the reservation, in place of the class's last one and of any other on the same kinds of node.
void put(Pool& pool, Hold hold, Time now) {
  if (const auto before = pool.holds.find(hold.line); before != pool.holds.end()) {
    hold.gathering |= before->second.gathering;
    hold.patience =
        std::min<Duration>(before->second.patience * (same_nodes(hold, before->second) ? 1 : 2), std::chrono::years(1));
    hold.review_at = now + hold.patience;
  }
  std::vector<int> replaced;
  for (const auto& [line, other] : pool.holds) {
    if (line == hold.line || (other.kinds & hold.kinds) != 0) replaced.push_back(line);
  }
  for (const int line : replaced) pool.drop_hold(line);
  pool.holds.emplace(hold.line, std::move(hold));
}

}  // namespace

bool binds(const Pool& pool, const Ranking& ranking, const Hold& hold, const Line& line) {
  const Line& holder = pool.queue.lines()[hold.line];
  return &holder != &line && (ranking.ahead(holder, line) || (hold.gathering && !ranking.outranks(line, holder)));
}

Access access_for(const Pool& pool, const Ranking& ranking, const Line& line, const Need& need) {
  Access access{.cap = cap_for(*line.demand, ranking.headroom(line))};
  if (!need.preemptible) access.fence.emplace(pool.books);
  for (const auto& [holder, hold] : pool.holds) {
    if (binds(pool, ranking, hold, line) && !hold.lets_through(need.gone_by(ranking.now)))
      access.respect(hold, pool.books);
  }
  return access;
}

bool hold_for_those_ahead(Pool& pool, const Ranking& ranking, int line, const Spots& spots) {
  if (pool.queue.line_count() < 2) return false;
  const Line& overtaker = pool.queue.lines()[line];
  KindMask unheld = 0;
  for (const Spot& spot : spots) unheld |= kind_bit(pool.books.node(spot.node).shelf);
  bool made = false;
  for (std::vector<int> seen; unheld != 0 && seen.size() < kMostLinesConsidered;) {
    const std::optional<int> index = first_before(pool, ranking, overtaker, unheld, seen);
    if (!index) break;
    seen.push_back(*index);
    Line& first = pool.queue.lines()[*index];
    pool.learn(first, ranking.teams);
    const auto own = pool.holds.find(*index);
    if (own != pool.holds.end() && ranking.now < own->second.review_at) {
      if (binds(pool, ranking, own->second, overtaker)) unheld &= ~own->second.kinds;
      continue;
    }
    KindMask taken = 0;
    for (const auto& [holder, hold] : pool.holds) taken |= binds(pool, ranking, hold, first) ? hold.kinds : 0;
    unheld &= ~taken;
    if (first.hopeless || (first.need.kinds & unheld) == 0) continue;

    std::optional<Hold> hold = plan_hold(pool, ranking, *index, first.need.kinds & ~taken);
    if (!ranking.ahead(first, overtaker) && !(hold && hold->gathering) && own == pool.holds.end()) {
      pool.seniors_waived = true;
      break;
    }
    if (!hold) continue;
    unheld &= ~hold->kinds;
    put(pool, std::move(*hold), ranking.now);
    made = true;
  }
  return made;
}

void LimitHolds::find_firsts(int of_team) {
  const Teams& teams = ranking_.teams;
  const auto limited = pool_.limited.find(of_team);
  if (!found_.insert(of_team).second || limited == pool_.limited.end()) return;
  for (const int index : limited->second) {
    if (index >= std::ssize(pool_.queue.lines())) break;
    const Line& line = pool_.queue.lines()[index];
    if (!line.capped || line.hopeless) continue;
    const auto consider = [&](First& first, const Load& room) {
      if (line.least.within(room) || (first.line != nullptr && !ranking_.ahead(line, *first.line))) return;
      first = {&line, Load{{}, line.least.cpus, line.least.memory, line.least.runs}.within(room)};
    };
    const Owner& owner = teams.owner(line.owner);
    const Team& team = teams.team(owner.team);
    const Load own_room = room_under(owner.caps, owner.held);
    consider(by_owner_[line.owner], own_room);
    // A class that its own user's quota stops has no claim on the project's quota.
    if (line.least.within(own_room)) consider(by_team_[owner.team], room_under(team.terms.limits.project, team.held));
  }
}

// Returns whether the class's run would be gone by the time that `first` has enough quota anyway.
bool LimitHolds::ends_in_time(const Line& line, const Line& first, bool of_owner) const {
  const Time gone_by = line.demand->gone_by(ranking_.now);
  if (gone_by == Time::max()) return false;
  const Owner& owner = ranking_.teams.owner(first.owner);
  const Team& team = ranking_.teams.team(owner.team);
  Load room = of_owner ? room_under(owner.caps, owner.held) : room_under(team.terms.limits.project, team.held);
  for (const auto& [end, run] : team.ending) {
    if (!of_owner || run.first == first.owner) room += run.second;
    if (first.least.within(room)) return gone_by <= end.first;
  }
  return false;
}

const Line* LimitHolds::holder_against(const Line& line) {
  if (!ranking_.headroom(line)) return nullptr;
  find_firsts(ranking_.teams.owner(line.owner).team);
  for (const bool of_owner : {false, true}) {
    const First& first = of_owner ? by_owner_[line.owner] : by_team_[ranking_.teams.owner(line.owner).team];
    if (first.line == nullptr || !ranking_.ahead(*first.line, line) || (first.gpus_only && line.least.gpus.value == 0))
      continue;
    if (!ends_in_time(line, *first.line, of_owner)) return first.line;
  }
  return nullptr;
}

}  // namespace inspan::scheduler
