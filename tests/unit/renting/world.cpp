#include "unit/renting/world.h"

#include <algorithm>

#include "core/autoscaler/machines.h"
#include "core/control/cloud/circuit_breaker.h"
#include "simulation/records.h"
#include "unit/ids.h"

namespace inspan::testing {
namespace {

using Kind = BackendAnswer::Kind;

}  // namespace

World::World(const std::vector<Priced>& offers, BackendTraits traits, std::uint64_t seed)
    : random(seed), traits_(std::move(traits)) {
  control::Settings settings{.cluster = "ours"};
  settings.backend_infos["sky"] = {traits_, catalog_of(offers)};
  state = control::restore({}, settings, now);
}

void World::set_fleet(CloudFleet fleet) {
  if (fleet.name.empty()) fleet.name = "cloud";
  const Result<> set = control::on_fleet(state, fleet, "root", now);
  ASSERT_TRUE(set) << set.error().message;
  step();
}

void World::delete_fleet(const std::string& name) {
  std::ignore = control::on_delete_fleet(state, name, "root", now);
  step();
}

void World::resume_fleet(const std::string& name) {
  std::ignore = control::on_resume_fleet(state, name, "root", now);
  step();
}

void World::add_own_node(const std::string& name, const Hardware& hardware) {
  own_[name] = hardware;
  connect(machines.emplace_back(Machine{.instance = {.node = name, .fleet = "lab"}, .booted = true}));
  pass(1s);
}

void World::add_stranger(const std::string& id) {
  machines.push_back({.instance = {.id = id, .lease = {{.machine = {"stranger"}}}}});
}

Result<RunId> World::try_submit(RunSpec spec, Duration lasts, const std::string& project, const std::string& user) {
  Result<RunId> id = control::on_submit(state, {.project = project, .user = user, .spec = std::move(spec)}, now);
  if (id) lengths_[*id] = lasts;
  step();
  return id;
}

void World::stop(RunId run) {
  stopped.insert(run);
  control::on_stop(state, run, DesiredState::stop, "ann", now);
  step();
}

World::Machine& World::machine(const std::string& node) {
  return *std::ranges::find(machines, node, [](const Machine& each) { return each.instance.node; });
}

std::vector<std::string> World::live() const {
  std::vector<std::string> types;
  for (const Machine& each : machines) {
    if (!each.gone_at && !each.instance.id.empty()) types.push_back(each.instance.lease.offer.machine.name);
  }
  std::ranges::sort(types);
  return types;
}

int World::made() const {
  return static_cast<int>(std::ranges::count_if(machines, [](const Machine& each) { return each.made_at != Time(); }));
}

double World::spent() const {
  double dollars = 0;
  for (const Machine& each : machines) {
    if (each.made_at == Time()) continue;
    const std::chrono::duration<double> paid_for = each.gone_at.value_or(now) - each.made_at;
    dollars += in_dollars(each.instance.lease.offer.price) * (paid_for / 1h);
  }
  return dollars;
}

std::vector<std::string> World::said(const std::string& kind) const {
  std::vector<std::string> messages;
  for (const Event& event : events) {
    if (event.kind == kind) messages.push_back(event.message);
  }
  return messages;
}

// Only a machine that is lost may go with a job on it, and then that job had agreed to be given up, or its time is up.
void World::check_giving_back(const Instance& instance) {
  const Machine& going =
      *std::ranges::find(machines, instance.id, [](const Machine& each) { return each.instance.id; });
  for (const AttemptKey& key : going.running) {
    const RunSpec& spec = run(key.run).spec();
    const bool is_overdue = spec.max_duration && now > run(key.run).jobs.at(key.job).assigned_at + *spec.max_duration;
    const bool is_lost = !going.link.is_set() && now - going.silent_since >= state.settings.lost_after;
    EXPECT_TRUE(is_lost && (spec.retry || stopped.contains(key.run) || is_overdue))
        << instance.node << " is given back under " << to_text(key) << ": " << instance.reason;
  }
}

void World::store(const Changes& changes) {
  if (on_commit && !changes.empty()) on_commit(changes);
  events.insert(events.end(), changes.events.begin(), changes.events.end());
  for (const auto& submission : changes.submissions) runs[submission->id].submission = submission;
  for (const auto& [id, run_state] : changes.runs) runs.at(id).state = run_state;
  for (const Attempt& attempt : changes.attempts) {
    update(runs.at(attempt.key.run).jobs, attempt);
  }
  for (const std::string& name : changes.removed_nodes) nodes_.erase(name);
  for (const Node& node : changes.nodes) nodes_[node.name] = node;
  for (const ProjectRecord& project : changes.projects) projects_[project.terms.name] = project;
  for (const auto& [id, instance] : changes.instances) {
    if (instance && instance->stage == InstanceStage::deleting && instances.contains(id) &&
        instances.at(id).stage == InstanceStage::joined)
      check_giving_back(*instance);
  }
  update(fleets_, changes.fleets);
  update(instances, changes.instances);
  update(volumes_, changes.volumes);
}

void World::step() {
  if (!is_up_) return;
  const control::StepResult outcome = control::finish_step(state, now);
  store(outcome.changes);
  for (Machine& each : machines) {
    if (each.gone_at) continue;
    if (each.made_at != Time()) {
      ASSERT_TRUE(instances.contains(each.instance.id)) << each.instance.node << " exists and is not on record";
      ASSERT_TRUE(fleets_.contains(instances.at(each.instance.id).fleet)) << each.instance.node << " has no fleet";
    }
    for (const control::Dispatch& dispatch : outcome.dispatches) {
      if (dispatch.link == each.link)
        at(weather.link_time, [this, &each, dispatch] {
          if (each.link == dispatch.link) obey(each, dispatch.orders);
        });
    }
    if (std::ranges::count(outcome.hang_ups, each.link) > 0) disconnect(each);
  }
  for (const BackendCall& backend_call : outcome.backend_calls) run_errand(backend_call);
}

void World::pass(Duration time) {
  const Time until = now + time;
  for (int at_once = 0; !::testing::Test::HasFatalFailure(); ++at_once) {
    const Time timer = is_up_ ? control::next_timer(state).value_or(Time::max()) : Time::max();
    const Time next = std::min(timer, agenda_.empty() ? Time::max() : agenda_.begin()->first);
    if (next > until) break;
    if (next > now) at_once = 0;
    ASSERT_LT(at_once, 10'000) << "time stands still";
    now = std::max(now, next);
    if (!agenda_.empty() && agenda_.begin()->first <= now) agenda_.extract(agenda_.begin()).mapped()();
    step();
  }
  now = until;
}

void World::restart(Duration downtime) {
  is_up_ = false;
  ++starts_;
  for (Machine& each : machines) disconnect(each);
  pass(downtime);
  StoredState snapshot{RunId(std::ssize(runs) + 1), values_of(runs),      values_of(nodes_),  values_of(projects_), {},
                       values_of(fleets_),          values_of(instances), values_of(volumes_)};
  std::erase_if(snapshot.live_runs, [](const Run& each) { return is_final(each.state.status); });
  state = control::restore(std::move(snapshot), state.settings, now);
  is_up_ = true;
  step();
}

void World::tell_server(Duration later, const std::function<void()>& act) {
  at(later, [this, act, start = starts_] {
    if (is_up_ && start == starts_) act();
  });
}

void World::connect(Machine& machine) {
  if (machine.gone_at || machine.link.is_set()) return;
  const auto record = instances.find(machine.instance.id);
  const bool has_token =
      machine.instance.id.empty() || (record != instances.end() && record->second.stage != InstanceStage::deleting);
  if (!is_up_ || machine.cut || !has_token) return at(3s, [this, &machine] { connect(machine); });
  machine.link = last_link_ = last_link_.next();
  Hardware hardware = machine.instance.id.empty() ? own_.at(machine.instance.node)
                                                  : autoscaler::expected_hardware(machine.instance.lease.offer.machine);
  if (weather.truly && !machine.instance.id.empty()) weather.truly(hardware);
  machine.ledger.update_clock(now.time_since_epoch());
  Hello hello{"first",
              hardware,
              machine.ledger.on_connected(),
              machine.ledger.conditions(),
              machine.ledger.idle(),
              machine.ledger.reclaimed()};
  hello.health = machine.ledger.health();
  control::on_hello(state, {machine.instance.node, machine.instance.fleet, machine.link}, hello, now);
}

void World::disconnect(Machine& machine) {
  if (!machine.link.is_set()) return;
  machine.silent_since = now;
  tell_server(weather.link_time, [this, peer = control::Peer{machine.instance.node, machine.instance.fleet,
                                                             std::exchange(machine.link, LinkId())}] {
    control::on_link_lost(state, peer, now);
  });
  at(2s, [this, &machine] { connect(machine); });
}

void World::cut(Machine& machine, Duration length) {
  if (std::exchange(machine.cut, true)) return;
  disconnect(machine);
  at(length, [&machine] { machine.cut = false; });
}

void World::destroy(Machine& machine) {
  machine.gone_at = machine.gone_at.value_or(now);
  machine.running.clear();
  disconnect(machine);
}

void World::speak(Machine& machine) {
  machine.ledger.update_clock(now.time_since_epoch());
  if (const auto report = !machine.link.is_set() ? std::nullopt : machine.ledger.take_report()) {
    tell_server(weather.link_time,
                [this, report, peer = control::Peer{machine.instance.node, machine.instance.fleet, machine.link}] {
                  control::on_report(state, peer, *report, now);
                });
  }
}

void World::end(Machine& machine, const AttemptKey& key, ExitKind kind) {
  if (machine.running.erase(key) == 0) return;
  machine.ledger.on_progress(key,
                             {.started_at = now, .ending = ExitStatus{kind, now, kind == ExitKind::exited ? 0 : 130}});
  speak(machine);
}

void World::obey(Machine& machine, const Orders& orders) {
  machine.ledger.update_clock(now.time_since_epoch());
  const std::vector<Order> due = machine.ledger.on_orders(orders).value();
  for (const Order& order : due) {
    if (order.want == DesiredState::stop || order.want == DesiredState::kill)
      end(machine, order.key, ExitKind::stopped);
    if (order.want != DesiredState::run) continue;
    if (chance(weather.failed_starts)) {
      machine.ledger.on_progress(order.key,
                                 {.ending = ExitStatus{.kind = ExitKind::start_failed, .at = now, .detail = "no"}});
      continue;
    }
    for (const Machine& other : machines) {
      const auto is_same_job = [&](const AttemptKey& key) {
        return key.run == order.key.run && key.job == order.key.job;
      };
      EXPECT_TRUE(std::ranges::none_of(other.running, is_same_job))
          << to_text(order.key) << " starts while its job still runs on " << other.instance.node;
    }
    machine.running.insert(order.key);
    if (weather.on_start)
      at(10s, [this, &machine, order] {
        if (weather.on_start) weather.on_start(machine, run(order.key.run));
      });
    machine.ledger.on_progress(order.key, {.started_at = now});
    at(lengths_.at(run(order.key.run).submission->origin.parent.value_or(order.key.run)),
       [this, &machine, order] { end(machine, order.key, ExitKind::exited); });
  }
  speak(machine);
}

BackendAnswer World::create(const Instance& instance) {
  creates.push_back(now);
  const auto same = std::ranges::find(machines, instance.id, [](const Machine& each) { return each.instance.id; });
  EXPECT_TRUE(same == machines.end() || traits_.idempotent) << "a create with no idempotency key was repeated";
  if (same != machines.end()) return {.cloud_id = instance.id, .zone = same->instance.lease.offer.zone};
  const Instance own = with_zone(instance);
  const Offer& offer = own.lease.offer;
  if (const std::optional<BackendAnswer> denial = weather.denies ? weather.denies(offer) : std::nullopt) return *denial;
  const auto is_refused = [&](const std::string& name) { return weather.refused.contains(name); };
  if (offer.zone.empty() || is_refused(offer.machine.name)) return {Kind::unavailable, "sold out"};
  if (is_refused(offer.zone) || chance(weather.refusals))
    return {.kind = Kind::unavailable, .message = "sold out there", .zone = offer.zone};
  Machine& machine = machines.emplace_back(Machine{own, now});
  const bool is_broken = weather.broken.contains(offer.machine.name) || weather.broken.contains(offer.region);
  if (is_broken || chance(weather.never_join)) return {.cloud_id = instance.id, .zone = offer.zone};
  at(weather.boot_time, [this, &machine] {
    machine.booted = true;
    connect(machine);
    if (weather.on_boot) weather.on_boot(machine);
  });
  return {.cloud_id = instance.id, .zone = offer.zone};
}

BackendAnswer World::remove(const Instance& instance) {
  EXPECT_THAT(instance.id, ::testing::StartsWith("inspan-ours-"));
  EXPECT_EQ(instance.stage, InstanceStage::deleting);
  if (chance(weather.failed_deletes)) return {Kind::unknown, "it will not go"};
  for (Machine& each : machines) {
    if (is_found(each, instance, now - weather.lag)) destroy(each);
  }
  return {};
}

BackendAnswer World::list() {
  if (chance(weather.failed_lists)) return {Kind::unknown, "no list"};
  return listing_of(machines, now - weather.lag);
}

// The cloud does what it was asked even if the server has ended meanwhile.
void World::run_errand(const BackendCall& backend_call) {
  using What = BackendCall::Kind;
  if (backend_call.kind == What::create) {
    ASSERT_TRUE(instances.contains(backend_call.instance.id)) << "a machine was asked for before it was on record";
    const auto in_fleet = [&](const Machine& each) {
      return !each.gone_at && each.instance.fleet == backend_call.instance.fleet &&
             each.instance.id != backend_call.instance.id;
    };
    const bool is_first = instances.at(backend_call.instance.id).requested_at == now;
    EXPECT_TRUE(!is_first || std::ranges::count_if(machines, in_fleet) <
                                 fleets_.at(backend_call.instance.fleet).spec.nodes.max.value_or(kMaxFleetSize));
  }
  at(weather.call_time, [this, backend_call, start = starts_] {
    BackendAnswer answer{.cloud_id = "volume", .zone = backend_call.volume.spec.zone.value_or("")};
    if (chance(weather.lost_requests)) {
      answer = {Kind::unknown, "no answer"};
    } else if (backend_call.kind == What::create || backend_call.kind == What::remove ||
               backend_call.kind == What::list) {
      answer = backend_call.kind == What::list     ? list()
               : backend_call.kind == What::create ? create(backend_call.instance)
                                                   : remove(backend_call.instance);
    }
    if (backend_call.kind != What::list && chance(weather.lost_replies)) answer = {Kind::unknown, "no answer"};
    if (start == starts_)
      tell_server(weather.call_time,
                  [this, backend_call, answer] { control::on_backend_answer(state, backend_call, answer, now); });
  });
}

}  // namespace inspan::testing
