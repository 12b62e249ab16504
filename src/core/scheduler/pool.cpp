#include "core/scheduler/pool.h"

#include <algorithm>

namespace inspan::scheduler {
namespace {

void count_evictable(Pool& pool, const Tenant& tenant, int change) {
  if (!tenant.is_borrower()) return;
  const std::pair key(tenant.owner, tenant.priority);
  pool.evictable[key] += change;
  if (pool.evictable[key] == 0) pool.evictable.erase(key);
}

}  // namespace

std::optional<Load> cap_for(const Demand& demand, const std::optional<Load>& headroom) {
  if (!headroom) return std::nullopt;
  const int nodes = demand.nodes();
  Load cap{headroom->gpus / nodes, headroom->cpus / nodes, headroom->memory / nodes};
  bool open_ended = false;
  for (const Part& part : demand.parts) {
    const Load least = part.least();
    cap = {std::max(cap.gpus, least.gpus), std::max(cap.cpus, least.cpus), std::max(cap.memory, least.memory)};
    const auto& gpu = part.resources.gpu;
    open_ended |= gpu && (nodes > 1 || gpu->share) && cap.gpus < kWholeGpu * kMostGpusOnNode;
  }
  constexpr std::int64_t kBeyondAnyNode = INT64_MAX / 8 / 4096;
  cap.cost = std::max(headroom->cost / nodes, {});
  if (!open_ended && std::min({cap.cpus.value, cap.memory.value, cap.cost.value}) > kBeyondAnyNode) return std::nullopt;
  return cap;
}

NodeId Pool::set_node(const std::string& name, const Machine& machine, const std::string& rack) {
  empty.set_health(empty.set_node(name, machine, rack), Health::open);
  empty.take_freed();
  return books.set_node(name, machine, rack);
}

void Pool::remove_node(NodeId node) {
  drop_holds_on(node);
  empty.remove(node);
  books.remove(node);
}

void Pool::set_health(NodeId node, Health health) {
  if (health != Health::open) drop_holds_on(node);
  books.set_health(node, health);
}

void Pool::enqueue(const Request& request, int owner) {
  mix.observe(*request.demand, books);
  const int line = queue.add(request, owner);
  // A run behind others of its class would fare no better than they have, so only a new head wakes the class.
  if (queue.lines()[line].head.run == request.run) wake(line);
}

void Pool::dequeue(const Request& request, int owner) {
  const int index = queue.remove(request, owner);
  const bool ended = index >= std::ssize(queue.lines()) || !queue.lines()[index].live;
  if (ended) std::erase(due, index);
  const Ticket own{request.place, request.run};
  if (ended || own < queue.lines()[index].head) drop_hold(index);
}

void Pool::book(NodeId node, Tenant tenant, Time now) {
  if (!tenant.seated) queue.charge(tenant.owner, tenant.charge, now);
  count_evictable(*this, tenant, 1);
  if (tenant.phase == Phase::leaving) ++leaving;
  // The allocation may break up a cell that runs behind a reservation had to leave whole. They can then use the rest.
  if (tenant.is_firm() && !holds.empty() && books.node(node).offer != Counts{}) books.mark_freed(node);
  books.book(node, std::move(tenant));
}

void Pool::release(NodeId node, RunId run, Time now) {
  const Tenant tenant = books.release(node, run);
  if (!tenant.seated) queue.charge(tenant.owner, -tenant.charge, now);
  count_evictable(*this, tenant, -1);
  if (tenant.phase == Phase::leaving) --leaving;
}

void Pool::set_seated(NodeId node, RunId run, bool seated, Time now) {
  books.amend(node, run, [&](Tenant& tenant) {
    count_evictable(*this, tenant, -1);
    tenant.seated = seated;
    count_evictable(*this, tenant, 1);
    queue.charge(tenant.owner, seated ? -tenant.charge : tenant.charge, now);
  });
  books.mark_freed(node);
}

void Pool::wake(int line) {
  Line& own = queue.lines()[line];
  queue.set_capped(line, false);
  own.pinched = false;
  if (!std::exchange(own.due, true)) due.push_back(line);
}

void Pool::wake_limited(const Teams& teams, int team) {
  const auto lines = limited.find(team);
  if (lines == limited.end()) return;
  std::erase_if(lines->second, [&](int index) {
    if (index >= std::ssize(queue.lines())) return true;
    const Line& line = queue.lines()[index];
    if (!(line.capped || line.pinched) || teams.owner(line.owner).team != team) return true;
    const std::optional<Load> headroom = teams.headroom(line.owner);
    if (line.capped && headroom && !line.least.within(*headroom)) return false;
    wake(index);
    return true;
  });
}

void Pool::reconsider() {
  possible.clear();
  for (auto& [key, family] : queue.families()) family.need.kinds = kAnyKind;
  for (int index = 0; index < std::ssize(queue.lines()); ++index) {
    Line& line = queue.lines()[index];
    if (!line.live) continue;
    line.known = line.hopeless = false;
    line.need.kinds = kAnyKind;
    wake(index);
  }
}

void Pool::learn(Line& line, const Teams& teams) {
  if (std::exchange(line.known, true)) return;
  queue.families().at(line.family).need.kinds = line.need.kinds = kinds_for(books, *line.demand);
  const auto ceiling = teams.ceiling(teams.team_of(line.owner).terms.name, teams.owner(line.owner).user);
  line.hopeless = ceiling ? !place_if_empty(*line.demand, ceiling) : !can_hold(line.demand);
}

bool Pool::can_hold(const DemandPtr& demand) {
  constexpr std::size_t kMostRemembered = 10'000;
  if (possible.size() > kMostRemembered) possible.clear();
  const auto [entry, is_new] = possible.try_emplace(demand);
  if (is_new) entry->second = place_if_empty(*demand, std::nullopt).has_value();
  return entry->second;
}

std::optional<Spots> Pool::place_if_empty(const Demand& demand, const std::optional<Load>& ceiling,
                                          bool without_gpus) const {
  Access access{.without_gpus = without_gpus, .cap = cap_for(demand, ceiling)};
  if (!demand.preemptible) access.fence.emplace(empty);
  std::optional<Spots> spots = place(empty, mix, demand, access);
  if (spots && ceiling && !load_of(*spots).within(*ceiling)) return std::nullopt;
  return spots;
}

void Pool::drop_hold(int line) {
  const auto dropped = holds.extract(line);
  if (!dropped) return;
  for (const auto& [node, use] : dropped.mapped().places) {
    books.mark_freed(node);
    // The node counts towards the guarantees again, which can let other nodes be used.
    books.mark_spare(books.node(node).shelf);
  }
}

void Pool::drop_holds_on(NodeId node) {
  const auto found =
      std::ranges::find_if(holds, [node](const auto& entry) { return entry.second.places.contains(node); });
  if (found != holds.end()) drop_hold(found->first);
}

}  // namespace inspan::scheduler
