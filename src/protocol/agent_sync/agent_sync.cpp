#include "protocol/agent_sync/agent_sync.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

namespace inspan {
namespace {

constexpr std::size_t kMaxRemovalsInReport = 100;
constexpr std::size_t kMaxRemovalsKept = 100'000;
constexpr Duration kRemovalArrivesWithin = std::chrono::minutes(1);

// Free space changes all the time, so the server hears only of changes that a reader would notice.
bool is_nearly_equal(const NodeDisk& a, const NodeDisk& b) {
  const auto is_near = [](std::int64_t one, std::int64_t other, std::int64_t total) {
    return std::abs(one - other) <= std::min(total / 200, std::max(one, other) / 10);
  };
  return a.uses == b.uses && a.path == b.path &&
         is_near(a.total_bytes.value, b.total_bytes.value, a.total_bytes.value) &&
         is_near(a.free_bytes.value, b.free_bytes.value, a.total_bytes.value) &&
         is_near(a.free_inodes.value_or(0), b.free_inodes.value_or(0), a.total_inodes.value_or(0));
}

}  // namespace

void AgentSync::on_progress(const AttemptKey& key, const Progress& progress) {
  Progress& known = attempts_[key];
  if (known == progress) return;
  known = progress;
  unreported_.insert(key);
}

void AgentSync::on_conditions(const std::vector<GpuCondition>& gpus) {
  gpus_unreported_ |= std::exchange(gpus_, gpus) != gpus;
}

void AgentSync::on_reset(const ResetProgress& progress) {
  reset_ = progress;
  reset_unreported_ = true;
}

void AgentSync::on_health(const NodeHealth& health) {
  if (health.faults == health_.faults && std::ranges::equal(health.disks, health_.disks, is_nearly_equal)) return;
  health_ = health;
  health_unreported_ = true;
}

void AgentSync::on_removal(FolderRemoval removal) {
  removals_.push_back({std::move(removal), std::nullopt});
  if (removals_.size() > kMaxRemovalsKept) removals_.pop_front();
}

std::vector<FolderRemoval> AgentSync::unconfirmed_removals() const {
  std::vector<FolderRemoval> all;
  all.reserve(removals_.size());
  for (const PendingRemoval& each : removals_) all.push_back(each.removal);
  return all;
}

std::vector<FolderRemoval> AgentSync::take_removals() {
  while (!removals_.empty() && now_ - removals_.front().reported_at.value_or(now_) > kRemovalArrivesWithin)
    removals_.pop_front();
  std::vector<FolderRemoval> due;
  for (auto each = std::ranges::partition_point(removals_,
                                                [](const PendingRemoval& one) { return one.reported_at.has_value(); });
       each != removals_.end() && due.size() < kMaxRemovalsInReport; ++each) {
    each->reported_at = now_;
    due.push_back(each->removal);
  }
  return due;
}

std::vector<AttemptReport> AgentSync::on_connected() {
  gpus_unreported_ = reset_unreported_ = health_unreported_ = has_changes_ = false;
  trial_.reset();
  purged_.clear();
  for (PendingRemoval& each : removals_) each.reported_at.reset();
  unreported_hardware_.reset();
  leaves_.reset();
  orders_seen_ = reports_sent_ = 0;
  unreported_.clear();
  std::vector<AttemptReport> all;
  all.reserve(attempts_.size());
  for (const auto& [key, progress] : attempts_) all.push_back({key, progress});
  return all;
}

Result<std::vector<Order>> AgentSync::on_orders(const Orders& orders) {
  std::vector<Order> due;
  if (orders.sequence <= orders_seen_) return due;
  if (orders.sequence != orders_seen_ + 1) return fail(ErrorKind::unavailable, "orders from the server went missing");
  orders_seen_ = orders.sequence;

  for (const Order& order : orders.attempts) {
    const auto known = attempts_.find(order.key);
    if (known == attempts_.end()) {
      if (order.want != DesiredState::run) continue;
      attempts_[order.key];
      due.push_back(order);
    } else if (!known->second.ending) {
      if (order.want == DesiredState::stop || order.want == DesiredState::kill) due.push_back(order);
    } else if (order.want == DesiredState::forget) {
      attempts_.erase(known);
      unreported_.erase(order.key);
      due.push_back(order);
    }
  }
  update_clock(now_);
  if (orders.leave) leaves_ = is_settled() && idle() >= orders.leave;
  return due;
}

void AgentSync::update_clock(Duration now) {
  now_ = now;
  const bool is_busy =
      std::ranges::any_of(attempts_, [](const auto& attempt) { return !attempt.second.ending; }) ||
      std::ranges::any_of(gpus_, [](const GpuCondition& gpu) { return !are_negligible(gpu.outsiders); });
  if (is_busy != idle_since_.has_value()) return;
  idle_since_ = is_busy ? std::nullopt : std::optional(now);
  // Becoming busy needs no report of its own, since whatever made the node busy is reported.
  has_changes_ |= !is_busy;
}

std::optional<Duration> AgentSync::idle() const {
  return idle_since_ ? std::optional(now_ - *idle_since_) : std::nullopt;
}

void AgentSync::on_reclaimed() {
  has_changes_ |= !std::exchange(reclaimed_, true);
}

std::optional<Report> AgentSync::take_report() {
  const bool gpus_have_changed = gpus_unreported_ || unreported_hardware_ || reset_unreported_;
  std::vector<FolderRemoval> removals = take_removals();
  has_changes_ |= health_unreported_ || trial_ || !purged_.empty() || !removals.empty();
  if (!std::exchange(has_changes_, false) && unreported_.empty() && !gpus_have_changed && !leaves_) return std::nullopt;
  Report report{.sequence = ++reports_sent_,
                .idle = idle(),
                .reclaimed = reclaimed_,
                .leaves = std::exchange(leaves_, std::nullopt),
                .hardware = std::exchange(unreported_hardware_, std::nullopt)};
  if (std::exchange(health_unreported_, false)) report.health = health_;
  report.trial = std::exchange(trial_, std::nullopt);
  report.purged = std::exchange(purged_, {});
  report.removals = std::move(removals);
  if (std::exchange(reset_unreported_, false)) report.reset = reset_;
  if (std::exchange(gpus_unreported_, false)) report.gpus = gpus_;
  for (const AttemptKey& key : std::exchange(unreported_, {})) report.attempts.push_back({key, attempts_.at(key)});
  return report;
}

}  // namespace inspan
