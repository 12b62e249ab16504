// The scheduler's inputs, and the order in which it acts on them.
#include "core/scheduler/scheduler.h"

#include <algorithm>
#include <utility>

#include "core/scheduler/placement/grants.h"

namespace inspan::scheduler {
namespace {

// Returns whether the node lacks cores or memory even once the runs that are leaving have left.
bool is_overbooked(const Node& node) {
  Room room = node.free;
  for (const Tenant& tenant : node.tenants) {
    if (tenant.phase == Phase::leaving) room += tenant.use;
  }
  return room.cpus.value < 0 || room.memory.value < 0;
}

}  // namespace

void Scheduler::set_node(const std::string& name, const Hardware& hardware, const std::string& fleet, Time now) {
  const Machine machine{hardware, fleet};
  const std::string rack = hardware.labels.contains("rack") ? hardware.labels.at("rack") : "";
  bool is_same = false;
  if (const std::optional<NodeId> id = books().find(name)) {
    const Node& node = books().node(*id);
    const bool stands_in = node.kind->key == Kind::key_of(machine) && node.rack == rack &&
                           std::ranges::equal(node.hardware->gpus, hardware.gpus, {}, &Gpu::uuid, &Gpu::uuid);
    is_same = stands_in && node.memory == hardware.memory;
    if (!is_same) disturb(*id, stands_in, now);
    is_same &= node.hardware->lease == hardware.lease && node.hardware->price == hardware.price;
  }
  cluster_.set_node(name, machine, rack);
  nodes_changed_ |= !is_same;
}

void Scheduler::set_health(const std::string& name, Health health, Time now) {
  const Node& node = books().node(*books().find(name));
  if (node.health == health) return;
  if (health == Health::gone) disturb(node.id, true, now);
  nodes_changed_ |= !cells_.all.empty() && (health == Health::gone || node.health == Health::gone);
  if (!node.bound.empty()) cells_.ailing.insert(node.shelf);
  cluster_.set_health(node.id, health);
  if (health == Health::open) cells_.wake_troubled(std::nullopt);
  claims_due_ = true;
}

void Scheduler::set_faults(const std::string& name, Faults faults, Time now) {
  const Node& node = books().node(*books().find(name));
  if (node.faults == faults) return;
  if (node.faults.of_containers.empty() && !faults.of_containers.empty()) disturb(node.id, true, now);
  cluster_.books.set_faults(node.id, std::move(faults));
  cells_.wake_troubled(std::nullopt);
}

void Scheduler::set_withheld(const std::string& name, std::vector<Withheld> withheld, OtherPods others, Time now) {
  const Node& node = books().node(*books().find(name));
  if (node.withheld == withheld && node.others == others) return;
  const bool others_changed = node.others != others;
  claims_due_ |= others_changed;
  if (node.withheld != withheld && !std::ranges::all_of(withheld, &Withheld::slight)) disturb(node.id, true, now);
  if (!node.bound.empty()) cells_.ailing.insert(node.shelf);
  cluster_.books.set_withheld(node.id, std::move(withheld), others);
  // Otherwise a nominated run would wait for pods that may never end, though another node has room.
  if (others_changed && is_overbooked(node)) disturb(node.id, true, now);
  cells_.wake_troubled(std::nullopt);
}

void Scheduler::remove_node(const std::string& name, Time now) {
  const NodeId id = *books().find(name);
  disturb(id, false, now);
  cluster_.remove_node(id);
  nodes_changed_ = true;
}

const ProjectTerms* Scheduler::terms_of(const std::string& project) const {
  const std::optional<int> team = teams_.find_team(project);
  return team ? &teams_.team(*team).terms : nullptr;
}

const Pool* Scheduler::cells_for(const Request& request) const {
  const auto estate = cells_.estates.find(teams_.find_team(request.project).value_or(-1));
  if (estate == cells_.estates.end() || estate->second.members.empty()) return nullptr;
  // A cell may be bound to any node of its kind, so it cannot serve a pod that accepts only some of them.
  if (request.demand->is_choosy()) return nullptr;
  const bool uses_gpus =
      std::ranges::any_of(request.demand->parts, [](const Part& part) { return part.resources.gpu.has_value(); });
  return uses_gpus || !cluster_.place_if_empty(*request.demand, std::nullopt, true) ? &estate->second.pool : nullptr;
}

void Scheduler::enqueue(Request request) {
  const auto [entry, is_new] = stays_.try_emplace(request.run);
  if (!is_new) return;
  entry->second.owner = teams_.owner_for(request.project, request.user);
  entry->second.request = std::make_shared<const Request>(std::move(request));
  queue(entry->second);
}

void Scheduler::withdraw(RunId run, Time now) {
  const auto entry = stays_.find(run);
  if (entry == stays_.end() || entry->second.phase > Phase::claimed) return;
  Stay& stay = entry->second;
  stay.phase == Phase::claimed ? drop_claim(stay, now) : unqueue(stay);
  // Other runs may have been held back to keep their quota for this one.
  wake_limited(teams_.owner(stay.owner).team);
  std::erase_if(decisions_, [run](const Decision& decision) { return decision.run == run; });
  stays_.erase(entry);
}

void Scheduler::on_started(RunId run, Time at) {
  Stay& stay = stays_.at(run);
  const std::optional<Duration>& limit = stay.request->demand->max_duration;
  if (!limit) return;
  // In its project's cells the run's time still counts from its admission. So the wait for other projects' preemptible
  // runs to leave makes no difference there.
  teams_.set_end(stay.owner, run, stay.ends, at + *limit, stay.load);
  stay.ends = at + *limit;
  for (const Stay::Job& job : stay.jobs) {
    if (job.node) cluster_.books.amend(*job.node, run, [&](Tenant& tenant) { tenant.ends = stay.ends; });
  }
}

void Scheduler::release(RunId run, int job, Time now) {
  Stay& stay = stays_.at(run);
  release_job(stay, job, now);
  std::erase_if(decisions_, [&](const Decision& decision) {
    return decision.run == run && decision.kind == Decision::Kind::reseat && decision.job == job;
  });
  if (std::ranges::none_of(stay.jobs, [](const Stay::Job& each) { return each.node.has_value(); })) stays_.erase(run);
}

void Scheduler::regrant(RunId run, int job, const Grant& grant) {
  if (grant.devices.empty()) return;
  const Node& host = books().node(*stays_.at(run).jobs.at(job).node);
  if (host.tenant(run)->use.devices.size() < grant.devices.size())
    cluster_.books.set_use(host.id, run, use_of(grant, host));
}

std::optional<int> Scheduler::add_port(RunId run, int job, std::uint64_t seed) {
  // These ports are below the range from which the kernel picks for outgoing connections, and clear of torch's own
  // default.
  constexpr int kFirst = 20000;
  constexpr int kCount = 9000;
  const Node& node = books().node(*stays_.at(run).jobs.at(job).node);
  for (std::uint64_t step = 0; step < kCount; ++step) {
    const int port = kFirst + static_cast<int>((seed + step) % kCount);
    if (std::ranges::binary_search(node.hardware->busy_ports, port) || node.has_port(port)) continue;
    cluster_.books.amend(node.id, run, [port](Tenant& tenant) { tenant.ports.push_back(port); });
    return port;
  }
  return std::nullopt;
}

// Plans a review of the whole queue, or starts the one that is due. Returns whether it started one.
bool Scheduler::review(Time now) {
  const bool stirred = std::exchange(stirred_, false);
  if (cluster_.queue.size() == 0) review_at_.reset();
  if (!review_at_) {
    const bool interlocks = !cells_.all.empty() || !cluster_.holds.empty();
    if (stirred && interlocks && cluster_.queue.size() > 0) review_at_ = now + std::chrono::minutes(1);
    return false;
  }
  if (now < *review_at_) return false;
  review_at_.reset();
  for (const auto& [name, id] : books().by_name()) cluster_.books.mark_freed(id);
  if (cells_.ailing.empty()) return true;
  // Hardware that is too little for a cell may now hold a run that never fits while all guarantees are met.
  cluster_.reconsider();
  cells_.wake_troubled(std::nullopt);
  return true;
}

// Guaranteed work goes first, so that nothing is placed only to be evicted.
std::optional<Decision> Scheduler::next(Time now) {
  stirred_ |= cluster_.has_work() || nodes_changed_ || claims_due_;
  while (decisions_.empty()) {
    keep_guarantees(now);
    if (!decisions_.empty()) break;
    const auto busy =
        std::ranges::find_if(cells_.estates, [](const auto& entry) { return entry.second.pool.has_work(); });
    if (busy != cells_.estates.end()) {
      admit_guaranteed(busy->first, now);
    } else if (std::exchange(claims_due_, false)) {
      for (const RunId run : std::set(claims_)) {
        if (is_clear(stays_.at(run))) start(stays_.at(run));
      }
    } else if (!admit_open(now) && !review(now)) {
      return std::nullopt;
    }
  }
  Decision decision = std::move(decisions_.front());
  decisions_.pop_front();
  stirred_ = true;
  return decision;
}

void Scheduler::restore_run(Request request, const std::vector<std::optional<Placement>>& jobs, Phase phase, Time since,
                            Time now) {
  Stay& stay = stays_[request.run];
  stay.owner = teams_.owner_for(request.project, request.user);
  stay.request = std::make_shared<const Request>(std::move(request));
  stay.phase = phase;
  stay.jobs.resize(jobs.size());
  cluster_.mix.observe(*stay.request->demand, books());
  for (const std::optional<Placement>& job : jobs) {
    if (job) stay.load += {job->grant.gpus(), job->grant.cpus, job->grant.memory};
  }
  hold(stay, since);
  for (int job = 0; job < std::ssize(jobs); ++job) {
    if (!jobs[job]) continue;
    Placement placement = *jobs[job];
    const Node& host = books().node(*books().find(placement.node));
    if (placement.seat && !restore_seat(stay, host, placement)) {
      placement.seat.reset();
      decisions_.push_back({.kind = Decision::Kind::reseat, .run = stay.request->run, .job = job});
    }
    book(stay, job, host.id, use_of(placement.grant, host), placement, since, now);
    if (phase == Phase::claimed) stay.claimed.push_back(std::move(placement));
  }
  if (phase == Phase::claimed) claims_.insert(stay.request->run);
}

void Scheduler::restore_use(const RecentUse& use) {
  const int owner = teams_.owner_for(use.project, use.user);
  Pool& pool = use.guaranteed ? cells_.estates[teams_.owner(owner).team].pool : cluster_;
  pool.queue.restore(owner, 1000 * static_cast<double>(use.gpu_time.count()), use.at);
}

std::vector<RecentUse> Scheduler::take_uses() {
  std::vector<RecentUse> uses;
  const auto take = [&](Pool& pool) {
    for (const Standing& standing : pool.queue.take_charged()) {
      uses.push_back({teams_.team_of(standing.owner).terms.name, teams_.owner(standing.owner).user, &pool != &cluster_,
                      Duration(static_cast<std::int64_t>(standing.meter.past / 1000)), standing.meter.at});
    }
  };
  take(cluster_);
  for (auto& [team, estate] : cells_.estates) take(estate.pool);
  return uses;
}

}  // namespace inspan::scheduler
