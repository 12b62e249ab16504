#include "share/launch_gate.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace inspan::share {
namespace {

constexpr std::int64_t kReportInterval = 10 * kMillisecond;

// At the start of a probe the process works off what it queued beside others, which says nothing of its demand.
constexpr std::int64_t kProbeWarmUp = 2 * kMillisecond;

// A time slice keeps other jobs off the GPU, so an idle process gives it up quickly. With any other gate, the process
// keeps its request for longer.
constexpr std::int64_t kSliceIdleAfter = kMillisecond;
constexpr std::int64_t kIdleAfter = 100 * kMillisecond;

// A kernel may be waiting for the very launch that is held back, so the backlog cannot be waited on for ever.
constexpr std::int64_t kBacklogTimeout = kSecond;

std::uint16_t at_most_16_bits(std::int64_t number) {
  return static_cast<std::uint16_t>(std::min<std::int64_t>(number, UINT16_MAX));
}

}  // namespace

void LaunchGate::attach(int share, int shares, std::vector<Message>& outbox) {
  share_ = static_cast<std::uint8_t>(share);
  has_peers_ = shares > 1;
  outbox_ = &outbox;
}

void LaunchGate::report() {
  outbox_->push_back(std::bit_cast<Message>(Request{Request::Kind::turn, share_, wants_, draining_, request_}));
}

void LaunchGate::report_usage(std::int64_t now) {
  const std::int64_t span = now - std::exchange(reported_at_, now);
  const std::int64_t busy = std::exchange(busy_for_, 0);
  const std::int64_t launches = launches_.exchange(0);
  polled_at_ = now;
  all_tracked_until_ = launches < kBurst / 2 ? kBurst : 0;
  if (std::exchange(warming_up_, false) || span <= 0 || state() == Gate::shut || state() == Gate::open) return;
  // A span that is too long for the message is shortened, with its launches in proportion.
  const std::uint16_t span_us = at_most_16_bits(span / 1000 + 1);
  outbox_->push_back(
      std::bit_cast<Message>(Usage{.share = share_,
                                   .gate = state(),
                                   .busy_percent = static_cast<std::uint8_t>(100 * busy / span),
                                   .span_us = span_us,
                                   .launches = at_most_16_bits(launches * span_us / (span / 1000 + 1))}));
}

void LaunchGate::report_backlog() {
  if (!has_peers_ || std::exchange(reported_backlog_, backlog_.size()) == backlog_.size()) return;
  outbox_->push_back(std::bit_cast<Message>(
      Request{.kind = Request::Kind::backlog, .share = share_, .number = static_cast<std::uint32_t>(backlog_.size())}));
}

void LaunchGate::request_gpu() {
  if (!std::exchange(introduced_, true)) outbox_->push_back(std::bit_cast<Message>(Usage{.share = share_}));
  wants_ = true;
  ++request_;
  report();
}

LaunchGate::Admission LaunchGate::admit(std::int64_t now, std::int64_t waited) {
  if (is_metered() && backlog_.is_full()) backlog_.drop_finished(now, true);
  if (is_metered() && waited > kBacklogTimeout) backlog_.clear();
  if (passes_ == 0 && (state() == Gate::shut || (is_metered() && backlog_.is_full()))) {
    if (!wants_) request_gpu();
    return Admission::refused;
  }
  passes_ = std::max(passes_ - 1, 0);
  --waiting_;
  if (state() == Gate::open) return Admission::untracked;
  ++launching_;
  return Admission::tracked;
}

void LaunchGate::leave(cuda::Context context, cuda::Stream stream, std::int64_t now) {
  --launching_;
  busy_at_ = now;
  backlog_.add(context, stream, now);
}

void LaunchGate::apply_order(const Order& order, std::int64_t now) {
  if (order.number != request_ || !wants_) return;
  report_usage(now);
  const Gate gate = order.gate == Gate::pass ? Gate::shut : order.gate;
  wants_ = gate != Gate::shut;
  draining_ = !wants_;
  // A waiting thread may make one launch whatever order comes next, so that even the shortest time slice is of use.
  if (wants_) passes_ = state() == Gate::shut && waiting_ > 0 ? 1 : 0;
  if (order.gate == Gate::pass) passes_ = order.launches;
  warming_up_ = gate == Gate::probe;
  reported_backlog_ = 0;
  busy_at_ = now;
  state_ = gate;
}

void LaunchGate::on_agent_gone() {
  wants_ = draining_ = introduced_ = false;
  backlog_.clear();
  state_ = Gate::open;
}

std::int64_t LaunchGate::poll_interval() const {
  if (is_metered() || draining_) return kBacklogPollInterval;
  return state() == Gate::counted ? kReportInterval : 0;
}

void LaunchGate::poll(std::int64_t now) {
  if (poll_interval() == 0) return;
  backlog_.drop_finished(now, is_metered());
  const std::int64_t passed = now - std::exchange(polled_at_, now);
  if (!backlog_.empty()) busy_for_ += passed;
  if (now - reported_at_ >= (warming_up_ ? kProbeWarmUp : kReportInterval)) report_usage(now);
  if (draining_) report_backlog();

  if (!backlog_.empty() || launching_ > 0 || (waiting_ > 0 && (passes_ > 0 || !draining_))) {
    busy_at_ = now;
  } else if (draining_) {
    if (passes_ > 0 && now - busy_at_ < kSliceIdleAfter) return;
    passes_ = 0;
    draining_ = false;
    report();
  } else if (now - busy_at_ >= (state() == Gate::turn ? kSliceIdleAfter : kIdleAfter)) {
    report_usage(now);
    wants_ = false;
    state_ = Gate::shut;
    report();
  }
}

}  // namespace inspan::share
