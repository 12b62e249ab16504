#include "agent/supervisor/graceful_stop.h"

#include <algorithm>
#include <vector>

namespace inspan::supervisor {
namespace {

using namespace std::chrono_literals;

// After a peer's failure, a job is killed when it has shown no sign of saving for this long.
constexpr Duration kStuckAfter = 750ms;
// A rank that retries a dead peer can look busy, so computing extends the time only up to this. Writing extends it
// by this much each time, which covers the pauses between the files of a checkpoint.
constexpr Duration kMaxWithoutWriting = 5s;
constexpr Duration kQuietAfter = 1s;
// This is half of the default grace of an eviction, which the server ends without regard to `stop_duration`.
constexpr Duration kUnheededAfterAtMost = 15s;
constexpr Duration kMaxDelayOfSignal = 10min;
constexpr Duration kSampleInterval = 100ms;

}  // namespace

GracePeriod::GracePeriod(StopCause cause, std::optional<Duration> length, TimePoint now, TimePoint time_limit)
    : cause_(cause),
      length_(length),
      ordered_at_(now),
      begins_by_(cause == StopCause::peer_paused ? std::min(now + length.value_or(kMaxDelayOfSignal), time_limit)
                                                 : now),
      computed_at_(now) {
  observe({}, now);
}

void GracePeriod::observe(JobActivity activity, TimePoint now) {
  if (activity.writes) wrote_at_ = now;
  if (activity.computes) computed_at_ = now;
  if (!began_at_ && (now >= begins_by_ || now - wrote_at_.value_or(ordered_at_) >= kQuietAfter)) began_at_ = now;
}

void GracePeriod::postpone(Duration frozen_for) {
  for (TimePoint* time : {&ordered_at_, &begins_by_, &computed_at_}) *time += frozen_for;
  if (began_at_) *began_at_ += frozen_for;
  if (wrote_at_) *wrote_at_ += frozen_for;
}

bool GracePeriod::is_unheeded(TimePoint now) const {
  const Duration patience = length_ ? std::min(*length_ / 2, kUnheededAfterAtMost) : kUnheededAfterAtMost;
  return began_at_ && now - *began_at_ >= patience &&
         now - std::max(computed_at_, wrote_at_.value_or(computed_at_)) >= std::min(kQuietAfter, patience);
}

GracePeriod::TimePoint GracePeriod::ends_at() const {
  if (!began_at_) return TimePoint::max();
  const TimePoint whole = length_ ? *began_at_ + *length_ : TimePoint::max();
  if (cause_ != StopCause::peer_failed) return whole;
  const TimePoint quiet_since = wrote_at_.value_or(*began_at_);
  const TimePoint latest = quiet_since + kMaxWithoutWriting;
  return std::min({whole, latest, wrote_at_ ? latest : computed_at_ + kStuckAfter});
}

GracefulStop::GracefulStop(const attempt::Job& job, attempt::Runtime& runtime, StopCause cause,
                           os::Steady::time_point time_limit)
    : runtime_(runtime),
      plan_(attempt::stop_signal_number(job.stop_signal), job.service_port || job.is_environment),
      grace_(cause, job.stop_duration, os::Steady::now(), time_limit) {
  if (cause == StopCause::peer_failed) plan_.kill_torchrun();
}

void GracefulStop::advance(Bytes output) {
  const os::Steady::time_point now = os::Steady::now();
  if (now < wake_at_ && now < kill_at()) return;
  const attempt::ProcessTable table = attempt::read_processes(runtime_.processes(), attempt::Detail::open_files);
  if (now >= next_sample_at_ || now >= kill_at()) {
    next_sample_at_ = now + kSampleInterval;
    grace_.observe(meter_.sample(table, attempt::roles_of(table), output), now);
  }
  if (grace_.has_begun()) {
    if (grace_.is_unheeded(now)) plan_.widen();
    for (const attempt::Delivery& delivery : plan_.next(table, now)) runtime_.signal(delivery.pid, delivery.signal);
  }
  // Most stops are over in a moment, and each wave waits for a look. A long stop must not keep a processor busy.
  const os::Steady::time_point done = os::Steady::now();
  wake_at_ = done + std::clamp<os::Steady::duration>(std::max((done - ordered_at_) / 20, (done - now) * 4), 5ms, 250ms);
}

void GracefulStop::on_main_process_ended() {
  plan_.on_main_process_ended();
  wake_at_ = os::Steady::now();
}

}  // namespace inspan::supervisor
