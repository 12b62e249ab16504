#include "core/scheduler/queue/queue.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

namespace inspan::scheduler {
namespace {

constexpr double kHalfLife = Duration(std::chrono::days(1)).count();
constexpr double kLookAhead = Duration(std::chrono::hours(1)).count();

Need need_of(const Demand& demand) {
  Need need{demand.preemptible, kAnyKind, INT32_MAX, kWholeGpu, {INT64_MAX}, {INT64_MAX}};
  for (const Part& part : demand.parts) {
    const Load least = part.least();
    need.whole_gpus = std::min(need.whole_gpus, part.share() == nullptr ? part.least_gpus() : 0);
    need.share = std::min(need.share, least.gpus / std::max(part.least_gpus(), 1));
    need.cpus = std::min(need.cpus, least.cpus);
    need.memory = std::min(need.memory, least.memory);
  }
  if (demand.max_duration && demand.stop_duration) need.time = *demand.max_duration + *demand.stop_duration;
  return need;
}

// Returns the key of the demand's shape group.
DemandPtr family_of(Demand demand) {
  demand.max_duration = demand.stop_duration = std::nullopt;
  demand.barred.clear();
  demand.avoided.clear();
  for (Part& part : demand.parts) {
    Resources& asked = part.resources;
    if (asked.cpu && asked.cpu->count.min) asked.cpu->count = {Millicores{}, {}};
    if (asked.memory && asked.memory->min) asked.memory = Range<Bytes>{Bytes{}, {}};
  }
  return std::make_shared<const Demand>(std::move(demand));
}

}  // namespace

void Meter::advance(Time now) {
  if (now <= at) return;
  const double kept = std::exp2(-static_cast<double>((now - at).count()) / kHalfLife);
  past = past * kept + static_cast<double>(rate) * (1 - kept) * kHalfLife / std::numbers::ln2;
  at = now;
}

double Meter::reading(Time now) const {
  Meter then = *this;
  then.advance(now);
  return then.past + charge_for(rate);
}

double Meter::charge_for(std::int64_t weight) {
  return static_cast<double>(weight) * kLookAhead;
}

bool Queue::ByKey::operator()(const Key& a, const Key& b) const {
  const auto front = [](const Key& key) { return std::pair(std::get<0>(key), std::get<1>(key)); };
  return front(a) != front(b) ? front(a) < front(b) : ByDemand()(std::get<2>(a), std::get<2>(b));
}

int Queue::standing_for(int owner) {
  const auto [entry, is_new] = by_owner_.try_emplace(owner, static_cast<int>(standings_.size()));
  if (is_new) standings_.push_back({owner});
  return entry->second;
}

void Queue::join_family(Line& line) {
  const auto family = families_.try_emplace(family_of(*line.demand), Family{line.need}).first;
  line.family = family->first;
  ++family->second.lines;
  Need& least = family->second.need;
  least.cpus = std::min(least.cpus, line.need.cpus);
  least.memory = std::min(least.memory, line.need.memory);
  least.time = std::min(least.time, line.need.time);
}

void Queue::leave_lane(int index) {
  const Line& line = lines_[index];
  if (line.capped || line.tickets.empty()) return;
  auto& lanes = families_.at(line.family).lanes;
  const auto lane = lanes.find({line.owner, line.priority});
  lane->second.lines.erase({line.head, index});
  if (lane->second.lines.empty()) lanes.erase(lane);
}

void Queue::enter_lane(int index) {
  Line& line = lines_[index];
  line.head = *line.tickets.begin();
  if (!line.capped) families_.at(line.family).lanes[{line.owner, line.priority}].lines.emplace(line.head, index);
}

void Queue::set_capped(int line, bool capped) {
  if (lines_[line].capped == capped) return;
  leave_lane(line);
  lines_[line].capped = capped;
  enter_lane(line);
}

int Queue::add(const Request& request, int owner) {
  const auto [entry, is_new] =
      by_key_.try_emplace({owner, request.priority, request.demand}, static_cast<int>(lines_.size()));
  ++events_;
  if (is_new) {
    if (unused_.empty()) {
      lines_.emplace_back();
    } else {
      entry->second = unused_.back();
      unused_.pop_back();
    }
    const int standing = standing_for(owner);
    join_family(lines_[entry->second] = {.live = true,
                                         .standing = standing,
                                         .owner = owner,
                                         .priority = request.priority,
                                         .need = need_of(*request.demand),
                                         .least = request.demand->least(),
                                         .demand = request.demand});
    if (standings_[standing].lines++ == 0) standings_[standing].waiting_since = events_;
  }
  Line& line = lines_[entry->second];
  const Ticket ticket{request.place, request.run, events_};
  const bool leads = line.tickets.empty() || ticket < line.head;
  if (leads) leave_lane(entry->second);
  line.tickets.insert(ticket);
  if (leads) enter_lane(entry->second);
  ++size_;
  return entry->second;
}

int Queue::remove(const Request& request, int owner) {
  const auto entry = by_key_.find({owner, request.priority, request.demand});
  const int index = entry->second;
  Line& line = lines_[index];
  leave_lane(index);
  line.tickets.erase({request.place, request.run});
  --size_;
  if (!line.tickets.empty()) {
    enter_lane(index);
    return index;
  }
  if (const auto family = families_.find(line.family); --family->second.lines == 0) families_.erase(family);
  --standings_[line.standing].lines;
  line = {};
  by_key_.erase(entry);
  unused_.push_back(index);
  if (size_ == 0) {
    lines_.clear();
    unused_.clear();
  }
  return index;
}

std::optional<int> Queue::line_of(const Request& request, int owner) const {
  const auto entry = by_key_.find({owner, request.priority, request.demand});
  return entry == by_key_.end() ? std::nullopt : std::optional(entry->second);
}

void Queue::charge(int owner, std::int64_t weight, Time now) {
  const int standing = standing_for(owner);
  standings_[standing].meter.advance(now);
  standings_[standing].meter.rate += weight;
  charged_.insert(standing);
}

void Queue::restore(int owner, double past, Time at) {
  Meter& meter = standings_[standing_for(owner)].meter;
  meter.past = past;
  meter.at = at;
}

std::vector<Standing> Queue::take_charged() {
  std::vector<Standing> charged;
  for (const int standing : std::exchange(charged_, {})) charged.push_back(standings_[standing]);
  return charged;
}

Ranking::Ranking(const Queue& queue, const Teams& own_teams, Time own_now)
    : teams(own_teams),
      now(own_now),
      queue_(queue),
      entries_(queue.standings().size()),
      team_uses_(teams.by_name().size()) {
  for (std::size_t at = 0; at < entries_.size(); ++at) {
    const Standing& standing = queue.standings()[at];
    Entry& entry = entries_[at];
    entry.team = teams.owner(standing.owner).team;
    if (queue.line_count() > 1) team_uses_[entry.team] += entry.own_use = standing.meter.reading(now);
    if (standing.lines == 0) continue;
    entry.max_rank = teams.team(entry.team).terms.limits.max_priority;
    entry.waiting_since = standing.waiting_since;
    entry.headroom = teams.headroom(standing.owner);
  }
}

bool Ranking::senior(const Line& a, const Line& b) const {
  return std::max(a.head.arrival, queue_.standings()[a.standing].last_start) < b.head.arrival;
}

std::vector<RunId> Ranking::served(const std::vector<int>& first, std::size_t most, std::optional<RunId> last) const {
  // One owner's runs keep their order whatever starts, so each owner has a heap of cursors into its classes.
  using Cursor = std::pair<const Line*, std::set<Ticket>::const_iterator>;
  Ranking then = *this;
  const auto behind = [&](const Cursor& a, const Cursor& b) {
    return then.key(*b.first, *b.second) < then.key(*a.first, *a.second);
  };
  std::vector<RunId> runs;
  const auto serve = [&](Cursor& cursor) {
    runs.push_back((cursor.second++)->run);
    Entry& entry = then.entries_[cursor.first->standing];
    const double charge = Meter::charge_for(cursor.first->least.weight());
    entry.own_use += charge;
    then.team_uses_[entry.team] += charge;
    return runs.size() < most && runs.back() != last;
  };

  std::map<int, std::vector<Cursor>> owners;
  std::vector<const Line*> hopeless;
  for (int index = 0; index < std::ssize(queue_.lines()); ++index) {
    const Line& line = queue_.lines()[index];
    if (line.hopeless) hopeless.push_back(&line);
    if (!line.live || line.hopeless) continue;
    Cursor cursor{&line, line.tickets.begin()};
    if (std::ranges::count(first, index) > 0 && !serve(cursor)) return runs;
    if (cursor.second != line.tickets.end()) owners[line.standing].push_back(cursor);
  }
  for (auto& [standing, cursors] : owners) std::ranges::make_heap(cursors, behind);
  while (!owners.empty()) {
    const auto next = std::ranges::max_element(owners, behind, [](const auto& entry) { return entry.second.front(); });
    std::vector<Cursor>& cursors = next->second;
    std::ranges::pop_heap(cursors, behind);
    if (!serve(cursors.back())) return runs;
    if (cursors.back().second == cursors.back().first->tickets.end()) {
      cursors.pop_back();
    } else {
      std::ranges::push_heap(cursors, behind);
    }
    if (cursors.empty()) owners.erase(next);
  }
  for (const Line* line : hopeless) {
    for (Cursor cursor{line, line->tickets.begin()}; cursor.second != line->tickets.end();) {
      if (!serve(cursor)) return runs;
    }
  }
  return runs;
}

}  // namespace inspan::scheduler
