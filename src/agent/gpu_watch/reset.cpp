#include "agent/gpu_watch/reset.h"

#include <algorithm>
#include <utility>

#include "base/os/log.h"
#include "base/text/text.h"

namespace inspan::agent {
namespace {

using namespace std::chrono_literals;
using gpu_helper::HelperStatus;

constexpr Duration kCheckInterval = 20ms;
constexpr Duration kReleaseTimeout = 10s;
constexpr Duration kResetTimeout = 3min;
constexpr Duration kDiscoveryTimeout = 4min;

}  // namespace

bool GpuReset::has_job(const Gpu& gpu) const {
  return std::ranges::any_of(deps_.jobs.live(),
                             [&](const LocalAttempt* job) { return job->grant_on(gpu.uuid) != nullptr; });
}

void GpuReset::begin(const ResetOrder& order) {
  const auto refuse = [&](std::string why) { deps_.on_progress({order.id, ResetStatus::failed, std::move(why)}); };
  if (order_ && !progress_.pausing) return refuse("another reset is under way");
  const std::vector<Gpu>& all = deps_.monitor.gpus();
  const auto target = std::ranges::find(all, order.gpu, &Gpu::uuid);
  if (order.gpu && target == all.end()) return refuse("the node no longer has that GPU");
  const std::string card = order.gpu ? gpus::card_of(*target) : "";
  ResetProgress progress{order.id};
  for (const Gpu& gpu : all) {
    if (gpus::card_of(gpu) != card) continue;
    if (has_job(gpu)) return refuse(fmt::format("GPU {} has a job", gpu.index));
    progress.gpus.push_back(gpu.uuid);
  }
  order_ = order;
  card_ = card;
  card_outcome_ = {};
  progress_ = std::move(progress);
  began_at_ = os::now();
  deps_.monitor.release();
  deps_.self_tests.reset_all();
  report(ResetStatus::running, "letting go of the driver");
  wait_until([this] { return !deps_.monitor.holds_driver() && !deps_.self_tests.has_processes(); }, kReleaseTimeout,
             [this] { card_.empty() ? pause() : reset_card(); });
}

void GpuReset::wait_until(std::function<bool()> is_over, Duration timeout, net::Callback then) {
  timer_.set(kCheckInterval, [this, is_over = std::move(is_over), timeout, then = std::move(then)] {
    is_over() || timeout <= kCheckInterval ? then() : wait_until(is_over, timeout - kCheckInterval, then);
  });
}

void GpuReset::reset_card() {
  report(ResetStatus::running, "resetting the card");
  resetter_ = std::make_unique<gpu_helper::TimedHelper>(loop_, std::vector<std::string>{gpu_helper::kResetRole, card_},
                                                        deps_.monitor.environment(), kResetTimeout,
                                                        [this](const gpu_helper::HelperResult& outcome) {
                                                          card_outcome_ = outcome;
                                                          pause();
                                                        });
}

void GpuReset::pause() {
  progress_.pausing = order_->pause > Duration();
  if (progress_.pausing) {
    report(ResetStatus::running,
           fmt::format("leaving the driver alone for {}{}; another reset ends the pause", to_text(order_->pause),
                       deps_.monitor.holds_driver() ? ", though one of the agent's calls is stuck in it" : ""));
  }
  timer_.set(order_->pause, [this] { rediscover(); });
}

void GpuReset::rediscover() {
  std::set<std::string> forgettable;
  for (const Gpu& gpu : deps_.monitor.gpus()) {
    if (card_.empty() && !has_job(gpu)) forgettable.insert(gpu.uuid);
  }
  deps_.monitor.resume(std::move(forgettable));
  progress_.pausing = false;
  report(ResetStatus::running, "finding and testing the GPUs");
  const auto is_waiting = [this](const Gpu& gpu) { return deps_.outage_of(gpu).value_or(GpuOutage()).routine; };
  wait_until(
      [this, is_waiting] { return deps_.monitor.is_ready() && std::ranges::none_of(deps_.monitor.gpus(), is_waiting); },
      kDiscoveryTimeout, [this] { finish(); });
}

std::optional<std::string> GpuReset::why_out_of_service(const Gpu& gpu) const {
  if (const auto outage = deps_.outage_of(gpu)) return (outage->routine ? "it still waits for " : "") + outage->cause;
  const GpuFault* fault = deps_.faults.fault_of(gpu.uuid);
  if (fault == nullptr) return std::nullopt;
  if (fault->lasts || fault->at >= began_at_) return fault->cause;
  // A card that could not be reset returns to service only if the driver says that it needs no reset.
  const gpu_helper::GpuReport* report = deps_.monitor.latest(gpu);
  const bool needs_none = report != nullptr && report->vitals.recovery == gpus::Recovery::none;
  if (card_outcome_.verdict != HelperStatus::skipped || needs_none) return std::nullopt;
  return fmt::format("{}, and it was not reset, since {}", fault->cause, card_outcome_.cause);
}

void GpuReset::finish() {
  std::vector<std::string> failures = card_.empty() ? deps_.monitor.problems() : std::vector<std::string>();
  if (card_outcome_.verdict == HelperStatus::failed)
    failures.push_back("the card was not reset: " + card_outcome_.cause);
  int found = 0;
  for (const Gpu& gpu : deps_.monitor.gpus()) {
    if (!card_.empty() && gpus::card_of(gpu) != card_) continue;
    ++found;
    if (const auto why = why_out_of_service(gpu))
      failures.push_back(fmt::format("GPU {} is out of service: {}", gpu.index, *why));
  }
  if (!card_.empty() && found == 0) failures.emplace_back("the driver no longer lists the GPU");
  if (!failures.empty()) return report(ResetStatus::failed, joined(failures, "; "));
  if (card_.empty()) return report(ResetStatus::done, "found " + counted(found, "GPU"));
  progress_.mends = began_at_;
  report(ResetStatus::done,
         card_outcome_.verdict == HelperStatus::passed
             ? "the card was reset, and shows no fault"
             : fmt::format("the card was not reset, since {}, but it shows no fault and passes its self-test",
                           card_outcome_.cause));
}

void GpuReset::report(ResetStatus status, std::string message) {
  log::info("reset: {}", message);
  progress_.status = status;
  progress_.message = std::move(message);
  if (status != ResetStatus::running) order_.reset();
  deps_.on_progress(progress_);
}

}  // namespace inspan::agent
