#include "server/proxy/service.h"

#include <algorithm>

#include "core/control/services/services.h"
#include "server/proxy/exchange.h"
#include "server/proxy/scope.h"

namespace inspan::proxy {
namespace {

constexpr std::size_t kMostWaiting = 1000;

}  // namespace

std::string Served::path() const {
  return path_of_service(facts_.project, facts_.name);
}

void Served::update(ServiceFacts facts) {
  std::map<AttemptKey, std::shared_ptr<Replica>> known;
  for (const auto& replica : std::exchange(replicas_, {})) known[replica->facts().key] = replica;
  for (const ReplicaFacts& each : facts.replicas) {
    if (const auto same = known.extract(each.key)) {
      replicas_.emplace_back(same.mapped())->update(each);
      continue;
    }
    replicas_.push_back(std::make_shared<Replica>(loop_, hooks_, each, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->serve_waiting();
    }));
    replicas_.back()->dial();
  }
  for (const auto& [key, replica] : known) replica->dismiss();
  facts_ = std::move(facts);
  cookie_tag_ = cookie_tag_of(path());
  facts_.is_stopping ? refuse_waiting() : serve_waiting();
}

void Served::end() {
  ended_ = true;
  for (const auto& replica : std::exchange(replicas_, {})) replica->dismiss();
  refuse_waiting();
}

void Served::refuse_waiting() {
  for (const auto& each : std::exchange(waiting_, {})) {
    if (const auto exchange = each.lock()) dispatch(exchange);
  }
}

std::shared_ptr<Replica> Served::least_busy() {
  const std::shared_ptr<Replica>* best = nullptr;
  const std::size_t first = turn_;
  for (std::size_t step = 0; step < replicas_.size(); ++step) {
    const std::size_t at = (first + step) % replicas_.size();
    if (!replicas_[at]->is_usable() || (best != nullptr && (*best)->in_flight() <= replicas_[at]->in_flight()))
      continue;
    best = &replicas_[at];
    turn_ = at + 1;
  }
  return best == nullptr ? nullptr : *best;
}

void Served::dispatch(const std::shared_ptr<Exchange>& exchange) {
  if (const auto replica = least_busy()) return exchange->go_to(replica);
  if (ended_) return exchange->give_up(503, fmt::format("{0} has ended; `inspan show {0}` says why", facts_.name));
  if (facts_.is_stopping) return exchange->give_up(503, fmt::format("{} is being stopped", facts_.name));
  if (waiting_.size() >= kMostWaiting) waiting_.remove_if([](const auto& each) { return each.expired(); });
  if (waiting_.size() >= kMostWaiting) {
    return exchange->give_up(
        503, fmt::format("{} has no ready replica, and {} requests wait for one already", facts_.name, kMostWaiting));
  }
  waiting_.push_back(exchange);
  if (waiting_.size() == 1) scale();
}

void Served::serve_waiting() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const auto exchange = waiting_.front().lock();
    if (!exchange) continue;
    const auto replica = least_busy();
    if (!replica) return;
    exchange->go_to(replica);
  }
}

std::optional<double> Served::gpu_percent() {
  std::optional<double> sum = 0;
  for (const auto& replica : replicas_) {
    const ReplicaFacts& own = replica->facts();
    if (!own.ready || own.gpus.value == 0) continue;
    const std::optional<double> busy = replica->busy_gpus();
    if (!busy) sum.reset();
    if (sum) *sum += *busy * 100 * kWholeGpu.value / static_cast<double>(own.gpus.value);
  }
  return sum;
}

void Served::scale() {
  int all = 0;
  for (const auto& [group, count] : facts_.wanted) all += count;
  for (const ReplicaGroup& group : facts_.spec.all_groups()) {
    const auto count = facts_.wanted.find(group.name);
    if (count == facts_.wanted.end()) continue;
    // While another group serves, this one is not needed merely because there are requests.
    const policy::Need need{.is_called = meter.present() > 0, .is_alone = count->second == all};
    auto resize = scaler_.resize(group, count->second, need, os::now());
    if (!resize) continue;
    all += resize->count - count->second;
    hooks_.tell([id = facts_.id, name = group.name, to = std::move(*resize)](control::State& state, Time now) {
      control::on_wanted(state, id, name, to.count, to.why, now);
    });
  }
}

void Served::tend() {
  policy::Traffic traffic = meter.end_second();
  const auto by_gpus = [](const ReplicaGroup& group) {
    return group.scaling && group.scaling->metric == ScalingMetric::gpu_utilization;
  };
  if (std::ranges::any_of(facts_.spec.all_groups(), by_gpus)) traffic.gpu_percent = gpu_percent();
  scaler_.on_second(traffic);
  scale();
  limiter.forget_rested(os::Steady::now());
  waiting_.remove_if([](const auto& each) { return each.expired(); });
  for (const auto& replica : replicas_) replica->tend(facts_.spec.drain_timeout);

  // The rules on idle GPUs count all of a service's replicas as in use while the service has requests.
  presence_.clear();
  if (traffic.requests == 0 && meter.present() == 0) return;
  for (const auto& replica : replicas_) {
    if (replica->facts().gpus.value > 0) presence_.push_back(hooks_.presence_at(replica->facts().key.run));
  }
}

void Served::describe(api::ServiceView& view) const {
  view.traffic = meter.last_minute();
  view.traffic.waiting = static_cast<int>(waiting_.size());
  view.traffic.in_flight = std::max(meter.present() - view.traffic.waiting, 0);
  for (const auto& replica : replicas_) replica->describe(view.replicas.emplace_back());
}

}  // namespace inspan::proxy
