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
  for (const DemandPart& part : demand.parts) {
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
DemandPtr shape_of(Demand demand) {
  demand.max_duration = demand.stop_duration = std::nullopt;
  demand.barred.clear();
  demand.avoided.clear();
  demand.preferred.clear();
  for (DemandPart& part : demand.parts) {
    Resources& asked = part.resources;
    if (asked.cpu && asked.cpu->count.min) asked.cpu->count = {Millicores{}, {}};
    if (asked.memory && asked.memory->min) asked.memory = Range<Bytes>{Bytes{}, {}};
  }
  return std::make_shared<const Demand>(std::move(demand));
}

}  // namespace

void DecayedUsage::advance(Time now) {
  if (now <= at) return;
  const double kept = std::exp2(-static_cast<double>((now - at).count()) / kHalfLife);
  past = past * kept + static_cast<double>(rate) * (1 - kept) * kHalfLife / std::numbers::ln2;
  at = now;
}

double DecayedUsage::value_at(Time now) const {
  DecayedUsage then = *this;
  then.advance(now);
  return then.past + look_ahead_charge(rate);
}

double DecayedUsage::look_ahead_charge(std::int64_t weight) {
  return static_cast<double>(weight) * kLookAhead;
}

bool Queue::ClassKey::operator<(const ClassKey& other) const {
  if (owner != other.owner) return owner < other.owner;
  return priority != other.priority ? priority < other.priority : ByDemand()(demand, other.demand);
}

AccountId Queue::account_for(OwnerId owner) {
  const auto [entry, is_new] = by_owner_.try_emplace(owner, accounts_.next_id());
  if (is_new) accounts_.push_back({owner});
  return entry->second;
}

void Queue::join_shape_group(EquivalenceClass& eq_class) {
  const auto shape_group = shape_groups_.try_emplace(shape_of(*eq_class.demand), ShapeGroup{eq_class.need}).first;
  eq_class.shape = shape_group->first;
  ++shape_group->second.class_count;
  Need& least = shape_group->second.need;
  least.cpus = std::min(least.cpus, eq_class.need.cpus);
  least.memory = std::min(least.memory, eq_class.need.memory);
  least.time = std::min(least.time, eq_class.need.time);
}

void Queue::leave_owner_queue(EqClassId class_id) {
  const EquivalenceClass& eq_class = eq_classes_[class_id];
  if (eq_class.over_quota || eq_class.entries.empty()) return;
  auto& owner_queues = shape_groups_.at(eq_class.shape).owner_queues;
  const auto owner_queue = owner_queues.find({eq_class.owner, eq_class.priority});
  owner_queue->second.eq_classes.erase({eq_class.head, class_id});
  if (owner_queue->second.eq_classes.empty()) owner_queues.erase(owner_queue);
}

void Queue::enter_owner_queue(EqClassId class_id) {
  EquivalenceClass& eq_class = eq_classes_[class_id];
  eq_class.head = *eq_class.entries.begin();
  if (!eq_class.over_quota)
    shape_groups_.at(eq_class.shape)
        .owner_queues[{eq_class.owner, eq_class.priority}]
        .eq_classes.emplace(eq_class.head, class_id);
}

void Queue::set_over_quota(EqClassId eq_class, bool over_quota) {
  if (eq_classes_[eq_class].over_quota == over_quota) return;
  leave_owner_queue(eq_class);
  eq_classes_[eq_class].over_quota = over_quota;
  enter_owner_queue(eq_class);
}

EqClassId Queue::add(const Request& request, OwnerId owner) {
  const auto [entry, is_new] = by_key_.try_emplace({owner, request.priority, request.demand}, eq_classes_.next_id());
  ++events_;
  if (is_new) {
    if (free_slots_.empty()) {
      eq_classes_.push_back({});
    } else {
      entry->second = free_slots_.back();
      free_slots_.pop_back();
    }
    const AccountId account = account_for(owner);
    join_shape_group(eq_classes_[entry->second] = {.live = true,
                                                   .heals = request.demand->healing.is_set(),
                                                   .account = account,
                                                   .owner = owner,
                                                   .priority = request.priority,
                                                   .need = need_of(*request.demand),
                                                   .least = request.demand->least(),
                                                   .demand = request.demand});
    if (accounts_[account].class_count++ == 0) accounts_[account].waiting_since = events_;
  }
  EquivalenceClass& eq_class = eq_classes_[entry->second];
  const QueueEntry queue_entry{request.order_id, request.run, events_};
  const bool leads = eq_class.entries.empty() || queue_entry < eq_class.head;
  if (leads) leave_owner_queue(entry->second);
  eq_class.entries.insert(queue_entry);
  if (leads) enter_owner_queue(entry->second);
  ++size_;
  return entry->second;
}

EqClassId Queue::remove(const Request& request, OwnerId owner) {
  const auto entry = by_key_.find({owner, request.priority, request.demand});
  const EqClassId class_id = entry->second;
  EquivalenceClass& eq_class = eq_classes_[class_id];
  leave_owner_queue(class_id);
  eq_class.entries.erase({request.order_id, request.run});
  --size_;
  if (!eq_class.entries.empty()) {
    enter_owner_queue(class_id);
    return class_id;
  }
  if (const auto shape_group = shape_groups_.find(eq_class.shape); --shape_group->second.class_count == 0)
    shape_groups_.erase(shape_group);
  --accounts_[eq_class.account].class_count;
  eq_class = {};
  by_key_.erase(entry);
  free_slots_.push_back(class_id);
  if (size_ == 0) {
    eq_classes_.clear();
    free_slots_.clear();
  }
  return class_id;
}

std::optional<EqClassId> Queue::class_of(const Request& request, OwnerId owner) const {
  const auto entry = by_key_.find({owner, request.priority, request.demand});
  return entry == by_key_.end() ? std::nullopt : std::optional(entry->second);
}

void Queue::charge(OwnerId owner, std::int64_t weight, Time now) {
  const AccountId account = account_for(owner);
  accounts_[account].usage.advance(now);
  accounts_[account].usage.rate += weight;
  charged_.insert(account);
}

void Queue::restore(OwnerId owner, double past, Time at) {
  DecayedUsage& usage = accounts_[account_for(owner)].usage;
  usage.past = past;
  usage.at = at;
}

std::vector<FairShareAccount> Queue::take_charged() {
  std::vector<FairShareAccount> charged;
  for (const AccountId account : std::exchange(charged_, {})) charged.push_back(accounts_[account]);
  return charged;
}

Ranking::Ranking(const Queue& queue, const ProjectTable& own_projects, Time own_now)
    : projects(own_projects),
      now(own_now),
      queue_(queue),
      snapshots_(queue.accounts().size()),
      project_usage_(projects.by_name().size()) {
  for (const AccountId id : snapshots_.ids()) {
    const FairShareAccount& account = queue.accounts()[id];
    AccountSnapshot& entry = snapshots_[id];
    entry.project_id = projects.owner(account.owner).project_id;
    if (queue.class_count() > 1) project_usage_[entry.project_id] += entry.owner_usage = account.usage.value_at(now);
    if (account.class_count == 0) continue;
    entry.max_priority = projects.project(entry.project_id).policy.limits.max_priority;
    entry.waiting_since = account.waiting_since;
    entry.headroom = projects.headroom(account.owner);
  }
}

bool Ranking::is_senior(const EquivalenceClass& a, const EquivalenceClass& b) const {
  return std::max(a.head.arrival, queue_.accounts()[a.account].last_start) < b.head.arrival;
}

std::vector<RunId> Ranking::projected_order(const std::vector<EqClassId>& first, std::size_t most,
                                            std::optional<RunId> last) const {
  // One owner's runs keep their order whatever starts, so each owner has a heap of cursors into its classes.
  using Cursor = std::pair<const EquivalenceClass*, std::set<QueueEntry>::const_iterator>;
  Ranking then = *this;
  const auto behind = [&](const Cursor& a, const Cursor& b) {
    return then.key(*b.first, *b.second) < then.key(*a.first, *a.second);
  };
  std::vector<RunId> runs;
  const auto serve = [&](Cursor& cursor) {
    runs.push_back((cursor.second++)->run);
    AccountSnapshot& entry = then.snapshots_[cursor.first->account];
    const double charge = DecayedUsage::look_ahead_charge(cursor.first->least.weight());
    entry.owner_usage += charge;
    then.project_usage_[entry.project_id] += charge;
    return runs.size() < most && runs.back() != last;
  };

  std::map<AccountId, std::vector<Cursor>> owners;
  std::vector<const EquivalenceClass*> infeasible;
  for (const EqClassId class_id : queue_.eq_classes().ids()) {
    const EquivalenceClass& eq_class = queue_.eq_classes()[class_id];
    if (eq_class.infeasible) infeasible.push_back(&eq_class);
    if (!eq_class.live || eq_class.infeasible) continue;
    Cursor cursor{&eq_class, eq_class.entries.begin()};
    if (std::ranges::count(first, class_id) > 0 && !serve(cursor)) return runs;
    if (cursor.second != eq_class.entries.end()) owners[eq_class.account].push_back(cursor);
  }
  for (auto& [account, cursors] : owners) std::ranges::make_heap(cursors, behind);
  while (!owners.empty()) {
    const auto next = std::ranges::max_element(owners, behind, [](const auto& entry) { return entry.second.front(); });
    std::vector<Cursor>& cursors = next->second;
    std::ranges::pop_heap(cursors, behind);
    if (!serve(cursors.back())) return runs;
    if (cursors.back().second == cursors.back().first->entries.end()) {
      cursors.pop_back();
    } else {
      std::ranges::push_heap(cursors, behind);
    }
    if (cursors.empty()) owners.erase(next);
  }
  for (const EquivalenceClass* eq_class : infeasible) {
    for (Cursor cursor{eq_class, eq_class->entries.begin()}; cursor.second != eq_class->entries.end();) {
      if (!serve(cursor)) return runs;
    }
  }
  return runs;
}

}  // namespace inspan::scheduler
