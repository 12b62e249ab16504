#include "core/scheduler/queue/scheduling_pass.h"

#include <algorithm>
#include <set>

#include "core/scheduler/placement/victims.h"
#include "core/scheduler/queue/backfill.h"

namespace inspan::scheduler {
namespace {

// A class is tried again after each new reservation and each veto, up to this many times in one scan.
constexpr int kMostTries = 64;

// A class that the scan is to look at: a woken one, or the next of an owner queue that the freed capacity may help.
struct Turn {
  Ranking::Key key;
  int line = 0;
  Family* family = nullptr;  // This is null for a woken class.

  friend bool operator<(const Turn& a, const Turn& b) { return a.key > b.key; }
};

// What a scan has learnt of a shape group. Classes further back must respect the same reservations or more, and so fare
// no better.
struct Failures {
  std::vector<Need> needs;
  // Whether the shape itself fits, by the reservations that it must respect.
  std::map<std::vector<int>, bool> least_fits;

  bool cover(const Need& need) const {
    return std::ranges::any_of(needs, [&](const Need& failed) {
      return failed.cpus <= need.cpus && failed.memory <= need.memory && failed.time <= need.time;
    });
  }
};

// One scan, in queue order, of the classes that may fit. It lasts only while the order and the node index stay as they
// are.
struct Sweep {
  Pool& pool;
  const Ranking& ranking;
  const Veto& veto;
  LimitHolds limit_holds{pool, ranking};
  std::vector<Turn> turns;  // The top of the heap is the first in queue order.
  std::map<const Family*, Failures> failures;

  void set_capped(int index) {
    Line& line = pool.queue.lines()[index];
    pool.queue.set_capped(index, true);
    pool.limited[ranking.teams.owner(line.owner).team].insert(index);
    pool.learn(line, ranking.teams);
    pool.drop_hold(index);
  }

  bool within_limits(int index) {
    const Line& line = pool.queue.lines()[index];
    const std::optional<Load>& headroom = ranking.headroom(line);
    if (!headroom || line.least.within(*headroom)) return true;
    set_capped(index);
    return false;
  }

  bool may_evict(const Line& line, int owner, int priority) const {
    return ranking.teams.outranks(line.owner, line.priority, owner, priority);
  }

  // Places the run by evicting others. The lowest priorities go first, and among equals those that lose the least work.
  std::optional<Spots> place_evicting(const Line& line, const Demand& demand, const Access& access) const {
    const auto outranked = [&](const auto& entry) { return may_evict(line, entry.first.first, entry.first.second); };
    if (line.priority == 0 || (pool.leaving == 0 && std::ranges::none_of(pool.evictable, outranked)))
      return std::nullopt;
    const auto price = [&](const Tenant& tenant) -> std::optional<double> {
      constexpr double kPerPriority = 1e9;
      if (!tenant.is_borrower() || !may_evict(line, tenant.owner, tenant.priority)) return std::nullopt;
      const int priority =
          tenant.owner == line.owner ? tenant.priority : ranking.teams.rank(tenant.owner, tenant.priority);
      return kPerPriority * priority + eviction_price(tenant, ranking.now);
    };
    return place_displacing(pool.books, pool.mix, demand, access,
                            {price, [](const Tenant& tenant) { return tenant.phase == Phase::leaving; }});
  }

  // Returns whether the class's priority may give it room that a class ahead of it lacks.
  bool outranks_any(const Line& line) const {
    const auto outranked = [&](const auto& hold) { return ranking.outranks(line, pool.queue.lines()[hold.first]); };
    return line.priority > 0 && (!pool.evictable.empty() || std::ranges::any_of(pool.holds, outranked));
  }

  bool fails_like_another(const Family& family, const Line& line) const {
    const auto known = failures.find(&family);
    return known != failures.end() && known->second.cover(line.need) && !outranks_any(line) &&
           !pool.holds.contains(index_of(line));
  }

  int index_of(const Line& line) const { return static_cast<int>(&line - pool.queue.lines().data()); }

  std::optional<Spots> place_line(const Line& line, const Access& access) {
    const Family& family = pool.queue.families().at(line.family);
    const bool typical = turns.size() > 1 && access.barred.empty() && line.demand->parts.size() == 1;
    if (typical && fails_like_another(family, line)) return std::nullopt;
    std::optional<Spots> spots = place(pool.books, pool.mix, *line.demand, access);
    // A class that is barred from a node says nothing about the others of its shape group.
    if (typical && !spots && !access.cap && line.demand->barred.empty()) failures[&family].needs.push_back(line.need);
    return spots ? std::move(spots) : place_evicting(line, *line.demand, access);
  }

  // Returns whether even the group's least demand would fail, from this class on. It checks only once some class of the
  // group has failed.
  bool rules_out_lane(const Family& family, const Line& line) {
    const auto known = failures.find(&family);
    if (known == failures.end()) return false;
    if (known->second.cover(family.need) && !outranks_any(line)) return true;
    Access access = access_for(pool, ranking, line, family.need);
    access.cap.reset();
    std::vector<int> respected;
    respected.reserve(access.holds.size());
    for (const Hold* hold : access.holds) respected.push_back(hold->line);
    const auto [entry, is_new] = known->second.least_fits.try_emplace(respected);
    if (is_new) entry->second = place(pool.books, pool.mix, *line.family, access).has_value();
    return !entry->second && !place_evicting(line, *line.family, access);
  }

  void on_misfit(int index, const Access& access) {
    Line& line = pool.queue.lines()[index];
    pool.learn(line, ranking.teams);
    line.pinched = access.cap.has_value();
    if (line.pinched) pool.limited[ranking.teams.owner(line.owner).team].insert(index);
    const auto own = pool.holds.find(index);
    if (own == pool.holds.end()) return;
    const bool still_waits = std::ranges::any_of(own->second.places, [&](const auto& place) {
      return std::ranges::any_of(pool.books.node(place.first).tenants,
                                 [&](const Tenant& tenant) { return own->second.awaited.contains(tenant.run); });
    });
    if (line.hopeless || !still_waits) pool.drop_hold(index);
  }

  // Records the start, and drops any reservation that the run was free to ignore and has now spoilt.
  void on_accepted(int index, const Spots& spots) {
    const Line& line = pool.queue.lines()[index];
    pool.queue.note_start(index);
    for (const Spot& spot : spots) {
      const auto ignored = std::ranges::find_if(pool.holds, [&](const auto& entry) {
        return entry.second.places.contains(spot.node) && !binds(pool, ranking, entry.second, line) &&
               !entry.second.beside(pool.books.node(spot.node)).holds(spot.use);
      });
      if (ignored != pool.holds.end()) pool.drop_hold(ignored->first);
    }
  }

  // Tries the class's first run against its quotas, the free room, the runs ahead of it and the veto.
  std::optional<Proposal> attempt(int index) {
    Line& line = pool.queue.lines()[index];
    if (!line.known && pool.possible.contains(line.demand)) pool.learn(line, ranking.teams);
    if (line.hopeless || !within_limits(index)) return std::nullopt;
    if (limit_holds.holder_against(line) != nullptr) {
      set_capped(index);
      return std::nullopt;
    }
    std::vector<NodeId> barred;
    for (int tries = 0; tries < kMostTries; ++tries) {
      Access access = access_for(pool, ranking, line, line.need);
      access.barred = barred;
      std::optional<Spots> spots = place_line(line, access);
      if (!spots) {
        on_misfit(index, access);
        break;
      }
      if (const auto& headroom = ranking.headroom(line); headroom && !load_of(*spots).within(*headroom)) {
        set_capped(index);
        break;
      }
      if (hold_for_those_ahead(pool, ranking, index, *spots)) {
        holds_changed = true;
        failures.clear();
        continue;
      }
      Proposal proposal{line.head.run, std::move(*spots)};
      if (const std::optional<NodeId> unusable = veto ? veto(proposal) : std::nullopt) {
        barred.push_back(*unusable);
        continue;
      }
      on_accepted(index, proposal.spots);
      return proposal;
    }
    return std::nullopt;
  }

  // Fills the heap with the woken classes, and the first class of each owner queue that the freed capacity may help.
  void line_up() {
    const std::vector<NodeId> freed = pool.books.take_freed();
    const std::vector<Line>& lines = pool.queue.lines();
    if (!freed.empty()) ++pool.gains;
    pool.openings.update(pool, ranking, freed);
    // A class with a reservation is tried even if it cannot fit, since the reservation may have nothing left to wait
    // for.
    for (const auto& [index, hold] : pool.holds) {
      const bool concerned = std::ranges::any_of(freed, [&](NodeId node) { return hold.places.contains(node); });
      if (concerned || (!freed.empty() && pool.openings.may_help(pool, ranking, lines[index].need, lines[index])))
        pool.wake(index);
    }
    std::erase_if(pool.due, [&](int index) { return !(pool.queue.lines()[index].due &= within_limits(index)); });
    for (const int index : pool.due) turns.push_back({ranking.key(lines[index]), index});
    for (auto& [key, family] : pool.queue.families()) {
      if (pool.openings.empty()) break;
      if (!pool.openings.may_help(family)) continue;
      for (auto& [who, lane] : family.lanes) {
        if (lane.tried == pool.gains) continue;
        const Line& first = lines[lane.first()];
        if (pool.openings.may_help(pool, ranking, family.need, first))
          turns.push_back({ranking.key(first), lane.first(), &family});
      }
    }
    std::make_heap(turns.begin(), turns.end());
  }

  bool is_worth_trying(const Family& family, const Line& line) const {
    return line.tried != pool.gains && !line.due && !line.hopeless && !line.capped &&
           pool.openings.may_help(pool, ranking, line.need, line) &&
           (line.demand->parts.size() > 1 || !fails_like_another(family, line));
  }

  // Pushes the owner queue's next class that is worth trying, or marks the whole owner queue as tried.
  void pass_on(const Turn& turn, bool ruled_out) {
    const std::vector<Line>& lines = pool.queue.lines();
    const Line& line = lines[turn.line];
    const auto entry = turn.family->lanes.find({line.owner, line.priority});
    if (entry == turn.family->lanes.end()) return;
    Lane& lane = entry->second;
    const auto next =
        std::find_if(ruled_out ? lane.lines.end() : lane.lines.upper_bound({line.head, turn.line}), lane.lines.end(),
                     [&](const auto& each) { return is_worth_trying(*turn.family, lines[each.second]); });
    if (next == lane.lines.end()) {
      lane.tried = pool.gains;
      return;
    }
    turns.push_back({ranking.key(lines[next->second]), next->second, turn.family});
    std::push_heap(turns.begin(), turns.end());
  }

  // Returns the first run that fits. The scan stops early if reservations or free room change, since the candidates
  // must then be collected again.
  std::optional<Proposal> run() {
    line_up();
    while (!turns.empty() && !holds_changed && !pool.books.has_news()) {
      const Turn turn = turns.front();
      Line& line = pool.queue.lines()[turn.line];
      const bool ruled_out = turn.family != nullptr && rules_out_lane(*turn.family, line);
      if (turn.family == nullptr ? line.due : !ruled_out && is_worth_trying(*turn.family, line)) {
        if (std::optional<Proposal> proposal = attempt(turn.line)) return proposal;
        line.due = false;
        line.tried = pool.gains;
      }
      std::pop_heap(turns.begin(), turns.end());
      turns.pop_back();
      if (turn.family != nullptr) pass_on(turn, ruled_out);
    }
    return std::nullopt;
  }

  bool holds_changed = false;
};

}  // namespace

std::optional<Proposal> next_proposal(Pool& pool, const Teams& teams, Time now, const Veto& veto) {
  if (pool.queue.size() == 0) pool.books.take_freed();
  for (bool finished = pool.queue.size() == 0 || !pool.has_work(); !finished;) {
    const Ranking ranking(pool.queue, teams, now);
    Sweep sweep{pool, ranking, veto};
    std::optional<Proposal> proposal = sweep.run();
    std::erase_if(pool.due, [&](int index) { return !pool.queue.lines()[index].due; });
    if (proposal) return proposal;
    finished = sweep.turns.empty() && pool.due.empty() && !pool.books.has_news();
  }
  pool.openings = {};
  pool.seniors_waived = false;
  return std::nullopt;
}

}  // namespace inspan::scheduler
