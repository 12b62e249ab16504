#include "server/proxy/proxied_service.h"

#include <algorithm>

#include "server/proxy/exchange.h"
#include "server/proxy/scope.h"

namespace inspan::proxy {
namespace {

constexpr std::size_t kMaxWaiting = 1000;

}  // namespace

std::string ProxiedService::path() const {
  return path_of_service(info_.project, info_.name);
}

void ProxiedService::update(ServiceInfo info) {
  std::map<AttemptKey, std::shared_ptr<Replica>> known;
  for (const auto& replica : std::exchange(replicas_, {})) known[replica->info().key] = replica;
  for (const ReplicaInfo& each : info.replicas) {
    if (const auto same = known.extract(each.key)) {
      replicas_.emplace_back(same.mapped())->update(each);
      continue;
    }
    replicas_.push_back(std::make_shared<Replica>(loop_, hooks_, each, [weak = weak_from_this()] {
      if (const auto self = weak.lock()) self->serve_waiting();
    }));
    replicas_.back()->connect_tunnel();
  }
  for (const auto& [key, replica] : known) replica->retire();
  info_ = std::move(info);
  cookie_tag_ = cookie_tag_of(path());
  info_.is_stopping ? refuse_waiting() : serve_waiting();
}

void ProxiedService::end() {
  ended_ = true;
  for (const auto& replica : std::exchange(replicas_, {})) replica->retire();
  refuse_waiting();
}

void ProxiedService::refuse_waiting() {
  for (const auto& each : std::exchange(waiting_, {})) {
    if (const auto exchange = each.lock()) dispatch(exchange);
  }
}

std::shared_ptr<Replica> ProxiedService::least_busy() {
  const std::shared_ptr<Replica>* best = nullptr;
  const std::size_t first = next_replica_;
  for (std::size_t step = 0; step < replicas_.size(); ++step) {
    const std::size_t at = (first + step) % replicas_.size();
    if (!replicas_[at]->is_usable() || (best != nullptr && (*best)->in_flight() <= replicas_[at]->in_flight()))
      continue;
    best = &replicas_[at];
    next_replica_ = at + 1;
  }
  return best == nullptr ? nullptr : *best;
}

void ProxiedService::dispatch(const std::shared_ptr<Exchange>& exchange) {
  if (const auto replica = least_busy()) return exchange->send_to(replica);
  if (ended_) return exchange->fail_with(503, fmt::format("{0} has ended; `inspan show {0}` says why", info_.name));
  if (info_.is_stopping) return exchange->fail_with(503, fmt::format("{} is being stopped", info_.name));
  if (waiting_.size() >= kMaxWaiting) waiting_.remove_if([](const auto& each) { return each.expired(); });
  if (waiting_.size() >= kMaxWaiting) {
    return exchange->fail_with(
        503, fmt::format("{} has no ready replica, and {} requests wait for one already", info_.name, kMaxWaiting));
  }
  waiting_.push_back(exchange);
  if (waiting_.size() == 1) scale();
}

void ProxiedService::serve_waiting() {
  for (; !waiting_.empty(); waiting_.pop_front()) {
    const auto exchange = waiting_.front().lock();
    if (!exchange) continue;
    const auto replica = least_busy();
    if (!replica) return;
    exchange->send_to(replica);
  }
}

std::optional<double> ProxiedService::gpu_percent() {
  std::optional<double> sum = 0;
  for (const auto& replica : replicas_) {
    const ReplicaInfo& own = replica->info();
    if (!own.ready || own.gpus.value == 0) continue;
    const std::optional<double> busy = replica->busy_gpus();
    if (!busy) sum.reset();
    if (sum) *sum += *busy * 100 * kWholeGpu.value / static_cast<double>(own.gpus.value);
  }
  return sum;
}

void ProxiedService::scale() {
  int all = 0;
  for (const auto& [group, count] : info_.desired_replicas) all += count;
  for (const ReplicaGroup& group : info_.spec.all_groups()) {
    const auto count = info_.desired_replicas.find(group.name);
    if (count == info_.desired_replicas.end()) continue;
    // While another group serves, this one is not needed merely because there are requests.
    const policy::ScalingContext need{.has_requests = meter.active_requests() > 0,
                                      .is_only_group = count->second == all};
    auto resize = scaler_.resize(group, count->second, need, os::now());
    if (!resize) continue;
    all += resize->count - count->second;
    hooks_.report(ReplicasWanted{info_.id, group.name, resize->count, std::move(resize->why)});
  }
}

void ProxiedService::tick() {
  policy::Traffic traffic = meter.end_second();
  const auto by_gpus = [](const ReplicaGroup& group) {
    return group.scaling && group.scaling->metric == ScalingMetric::gpu_utilization;
  };
  if (std::ranges::any_of(info_.spec.all_groups(), by_gpus)) traffic.gpu_percent = gpu_percent();
  scaler_.on_second(traffic);
  scale();
  limiter.forget_idle_callers(os::Steady::now());
  waiting_.remove_if([](const auto& each) { return each.expired(); });
  for (const auto& replica : replicas_) replica->tick(info_.spec.drain_timeout);

  // The rules on idle GPUs count all of a service's replicas as in use while the service has requests.
  presence_.clear();
  if (traffic.requests == 0 && meter.active_requests() == 0) return;
  for (const auto& replica : replicas_) {
    if (replica->info().gpus.value > 0) presence_.push_back(hooks_.presence_at(replica->info().key.run));
  }
}

void ProxiedService::describe(api::ServiceView& view) const {
  view.traffic = meter.last_minute();
  view.traffic.waiting = static_cast<int>(waiting_.size());
  view.traffic.in_flight = std::max(meter.active_requests() - view.traffic.waiting, 0);
  for (const auto& replica : replicas_) replica->describe(view.replicas.emplace_back());
}

}  // namespace inspan::proxy
